#include "runner/sdk/pipe.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "platform/process/signals.h"
#include "runner/sdk/turns.h"

namespace ridgeline {

AgentPipe::AgentPipe() : events_(fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3), "w")) {
  FollowParent(SIGKILL);
  if (events_ == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) std::_Exit(EXIT_FAILURE);
}

void AgentPipe::Emit(const protocol::Event& event) {
  const bool sent =
      std::fputs(protocol::Encode(event).c_str(), events_) >= 0 && std::fflush(events_) == 0;
  if (!sent) std::_Exit(EXIT_FAILURE);  // The agent is gone.
}

void AgentPipe::Serve(const std::function<void(const protocol::Request&)>& handle) {
  for (std::string line; std::getline(std::cin, line);) {
    try {
      handle(protocol::DecodeRequest(line));
      Emit(protocol::Done{});
    } catch (const std::exception&) {
      const protocol::Failed failure = CurrentFailure();
      Emit(failure);
      // Destructors would call the lost device, and could hang in it.
      if (failure.fault == Fault::kEngineLost) std::_Exit(EXIT_FAILURE);
    }
  }
}

}  // namespace ridgeline
