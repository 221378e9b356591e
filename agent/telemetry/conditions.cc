#include "agent/telemetry/conditions.h"

#include <algorithm>

namespace ridgeline {
namespace {

// Each is stored as a mean over the case's turns.
constexpr const char* kOtherLoad = "other_load_cores";
constexpr const char* kSteal = "steal_cores";
constexpr const char* kQuotaThrottled = "quota_throttled_share";
constexpr const char* kThermalThrottles = "thermal_throttles_per_sec";
constexpr const char* kClock = "clock_mhz";

// The kernel counts CPU time in ticks of 10 ms, so a few ticks prove nothing.
constexpr double kTickErrorSeconds = 0.05;

std::optional<double> Difference(std::optional<double> more, std::optional<double> less) {
  return more && less ? std::optional(*more - *less) : std::nullopt;
}

}  // namespace

void Conditions::Add(const HostReading& before, const HostReading& after, double seconds) {
  const auto growth = [&](std::optional<double> HostReading::* counter) {
    return Difference(after.*counter, before.*counter);
  };
  const auto add = [&](const char* name, std::optional<double> amount) {
    if (!amount) return;
    totals_[name].amount += *amount;
    totals_[name].seconds += seconds;
  };
  add(kOtherLoad,
      Difference(growth(&HostReading::busy_seconds), growth(&HostReading::runner_seconds)));
  add(kSteal, growth(&HostReading::steal_seconds));
  add(kQuotaThrottled, growth(&HostReading::quota_throttled_seconds));
  add(kThermalThrottles, growth(&HostReading::thermal_throttle_count));
  if (after.clock_mhz) add(kClock, *after.clock_mhz * seconds);
  on_battery_ = on_battery_ || after.on_battery;
}

bool Conditions::Exceeds(const char* name, double mean) const {
  const auto total = totals_.find(name);
  return total != totals_.end() &&
         total->second.amount > mean * total->second.seconds + kTickErrorSeconds;
}

// In cores, not as a share of the machine: one delayed thread holds up all the others.
bool Conditions::IsContended(double spare_cores) const {
  return Exceeds(kOtherLoad, spare_cores + 0.2) || Exceeds(kSteal, 0.1 * (1 + spare_cores));
}

void Conditions::Conclude(const Limits& limits, v1::Result& result) const {
  auto& means = *result.mutable_conditions();
  for (const auto& [name, total] : totals_) {
    if (total.seconds > 0) means[name] = std::max(total.amount, 0.0) / total.seconds;
  }
  if (IsContended(limits.spare_cores)) result.add_flags("contended");
  const bool slowed = means.contains(kClock) && means[kClock] < 0.8 * limits.best_clock_mhz;
  if (slowed || Exceeds(kQuotaThrottled, 0.01) || Exceeds(kThermalThrottles, 0)) {
    result.add_flags("throttled");
  }
  if (on_battery_) result.add_flags("on-battery");
}

}  // namespace ridgeline
