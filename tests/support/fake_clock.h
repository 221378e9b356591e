#pragma once

#include "common/system/clock.h"

namespace ridgeline {

// Moves only when told to. For one thread.
class FakeClock : public Clock {
 public:
  absl::Time Now() const override { return absl::FromUnixSeconds(1'800'000'000) + elapsed_; }
  absl::Duration Monotonic() const override { return elapsed_; }
  bool Sleep(absl::Duration duration, std::stop_token stop) override {
    Advance(duration);
    return !stop.stop_requested();
  }

  void Advance(absl::Duration duration) { elapsed_ += duration; }

 private:
  absl::Duration elapsed_;
};

}  // namespace ridgeline
