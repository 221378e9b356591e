#include "platform/process/signals.h"

#include <cstdlib>
#include <thread>

#include <sys/prctl.h>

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
      if (!source.request_stop() && signal == SIGINT) std::_Exit(128 + SIGINT);
    }
  }).detach();
  return source.get_token();
}

}  // namespace

std::stop_token CatchInterrupts() {
  static const std::stop_token interrupted = StartCatching();
  return interrupted;
}

void IgnoreBrokenPipes() { std::signal(SIGPIPE, SIG_IGN); }

void FollowParent(int signal) { prctl(PR_SET_PDEATHSIG, signal); }

}  // namespace ridgeline
