#include "common/system/clock.h"

#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace ridgeline {
namespace {

class RealClock : public Clock {
 public:
  absl::Time Now() const override { return absl::Now(); }

  absl::Duration Monotonic() const override {
    return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
  }

  bool Sleep(absl::Duration duration, std::stop_token stop) override {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, stop, absl::ToChronoNanoseconds(duration),
                                           [] { return false; });
    return !stop.stop_requested();
  }
};

}  // namespace

Clock& SystemClock() {
  static RealClock clock;
  return clock;
}

std::string FormatUtc(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

absl::Time ParseUtc(const std::string& text) {
  absl::Time time;
  return absl::ParseTime(absl::RFC3339_full, text, &time, nullptr) ? time : absl::InfinitePast();
}

std::optional<absl::Duration> ParseSpan(std::string_view text) {
  absl::Duration span;
  if (absl::ParseDuration(text, &span)) return span;
  double days = 0;
  if (absl::ConsumeSuffix(&text, "d") && absl::SimpleAtod(text, &days))
    return absl::Hours(24 * days);
  return std::nullopt;
}

}  // namespace ridgeline
