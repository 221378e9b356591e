#pragma once

#include <algorithm>
#include <mutex>

#include "common/system/clock.h"

namespace ridgeline {

// How long the coordinator has been able to hear its agents. It leaves out a freeze, a suspend and
// a locked database, so that the coordinator's own absence expires no lease. Thread-safe.
class AwakeClock {
 public:
  // `clock` must outlive it.
  explicit AwakeClock(const Clock& clock) : clock_(clock), ticked_at_(clock.Monotonic()) {}

  absl::Time Now() const { return clock_.Now(); }

  // Starts at zero, and stands still when a tick is overdue.
  absl::Duration Awake() const {
    const std::scoped_lock lock(mutex_);
    return AwakeAt(clock_.Monotonic());
  }

  void Tick() {
    const std::scoped_lock lock(mutex_);
    const absl::Duration now = clock_.Monotonic();
    awake_ = AwakeAt(now);
    ticked_at_ = now;
  }

 private:
  absl::Duration AwakeAt(absl::Duration now) const {
    return awake_ + std::min(now - ticked_at_, absl::Seconds(2));
  }

  const Clock& clock_;
  mutable std::mutex mutex_;
  absl::Duration ticked_at_;
  absl::Duration awake_;
};

}  // namespace ridgeline
