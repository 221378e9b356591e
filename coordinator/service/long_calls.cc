#include "coordinator/service/long_calls.h"

#include <absl/cleanup/cleanup.h>

#include "coordinator/service/commit_queue.h"

namespace ridgeline {

absl::Status LongCalls::Run(std::function<void()> cancel,
                            const std::function<absl::Status(const Exchange&)>& work) {
  std::unique_lock lock(mutex_);
  const auto has_turn = [&] { return stopping_ || running_.size() < limits_.most_running; };
  if (!has_turn() && waiting_ >= limits_.most_waiting)
    return absl::ResourceExhaustedError("too many commands are reading results; try again");
  ++waiting_;
  freed_.wait(lock, has_turn);
  --waiting_;
  if (stopping_) return StoppingError();
  const auto call = running_.insert(running_.end(), {std::move(cancel), clock_.Monotonic()});
  lock.unlock();

  const absl::Cleanup leave = [&] {
    const std::scoped_lock locked(mutex_);
    running_.erase(call);
    freed_.notify_one();
  };
  const auto set_idle = [&](std::optional<absl::Duration> since) {
    const std::scoped_lock locked(mutex_);
    call->idle_since = since;
  };
  return work([&](const std::function<bool()>& exchange) {
    set_idle(clock_.Monotonic());
    const bool done = exchange();
    set_idle(std::nullopt);
    return done;
  });
}

void LongCalls::Enforce(absl::Duration longest) {
  const std::scoped_lock lock(mutex_);
  const absl::Duration now = clock_.Monotonic();
  size_t wanted = waiting_;
  for (const Call& call : running_) {
    const bool in_the_way = wanted > 0 && now - call.idle_since.value_or(now) >= limits_.patience;
    if (!in_the_way && now - call.started < std::min(longest, limits_.longest)) continue;
    call.cancel();
    wanted -= std::min<size_t>(wanted, 1);
  }
}

void LongCalls::Stop() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  for (const Call& call : running_) call.cancel();
  freed_.notify_all();
}

}  // namespace ridgeline
