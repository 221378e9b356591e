#include "common/system/interrupt.h"

#include <csignal>
#include <cstdlib>
#include <thread>

#include "common/system/status.h"

namespace ridgeline {
namespace {

std::stop_token StartCatching() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // Otherwise it runs under nohup.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::stop_source source;
  std::thread([source, signals] {
    int signal = 0;
    while (sigwait(&signals, &signal) == 0) {
      if (!source.request_stop() && signal == SIGINT) std::_Exit(kExitInterrupted);
    }
  }).detach();
  return source.get_token();
}

}  // namespace

std::stop_token CatchInterrupts() {
  static const std::stop_token interrupted = StartCatching();
  return interrupted;
}

}  // namespace ridgeline
