#pragma once

#include <absl/status/status.h>

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <optional>

#include "common/system/clock.h"

namespace ridgeline {

// Bounds the calls that hold a thread, and a snapshot of the database, for as long as their callers
// like, so that threads stay free for all others. Thread-safe.
class LongCalls {
 public:
  struct Limits {
    size_t most_running = 0;
    size_t most_waiting = 0;
    // While others wait, a call may wait this long for its caller.
    absl::Duration patience = absl::Seconds(5);
    absl::Duration longest = absl::Hours(1);
  };

  // Does one read from the caller or write to it, and returns what that returns.
  using Exchange = std::function<bool(const std::function<bool()>&)>;

  // `clock` must outlive it.
  LongCalls(const Clock& clock, const Limits& limits) : clock_(clock), limits_(limits) {}

  // Waits for a turn, and runs `work`. `cancel` must make that return soon, and may come from any
  // thread. ResourceExhausted: too many are waiting.
  absl::Status Run(std::function<void()> cancel,
                   const std::function<absl::Status(const Exchange&)>& work);

  // Cancels the calls past a limit, or all that have run for `longest`. Call it each second.
  void Enforce(absl::Duration longest = absl::InfiniteDuration());

  // Cancels every call, and refuses more.
  void Stop();

 private:
  struct Call {
    std::function<void()> cancel;
    absl::Duration started;
    std::optional<absl::Duration> idle_since;
  };

  const Clock& clock_;
  Limits limits_;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::list<Call> running_;
  size_t waiting_ = 0;
  bool stopping_ = false;
};

}  // namespace ridgeline
