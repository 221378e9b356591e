#include "agent/telemetry/telemetry.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ridgeline {
namespace {

// Turns shorter than this share a reading.
constexpr absl::Duration kLeastBetweenReadings = absl::Milliseconds(100);

}  // namespace

Telemetry::Telemetry(const SystemFiles& files, std::vector<int> cpus, pid_t runner,
                     const Clock& clock)
    : files_(files),
      cpus_(std::move(cpus)),
      runner_(runner),
      clock_(clock),
      reading_(ReadHost(files, cpus_, runner)),
      read_at_(clock.Monotonic()) {}

double Telemetry::EnergyWindowSeconds() const { return ReadRapl(files_).empty() ? 0 : 2; }

void Telemetry::OpenEnergyWindow() {
  window_start_ = ReadRapl(files_);
  window_opened_at_ = clock_.Monotonic();
}

std::optional<v1::Energy> Telemetry::CloseEnergyWindow(double seconds, int64_t tokens) const {
  const double watched = absl::ToDoubleSeconds(clock_.Monotonic() - window_opened_at_);
  const std::optional<double> watts = RaplWatts(window_start_, ReadRapl(files_), watched);
  // If the agent heard late of either end, the counters cover something else than the runs.
  if (!watts || tokens <= 0 || std::abs(watched - seconds) > 0.1 * seconds) return std::nullopt;
  v1::Energy energy;
  energy.set_power_w(*watts);
  energy.set_joules_per_token(*watts * seconds / tokens);
  energy.set_scope("cpu-package");
  return energy;
}

void Telemetry::NoteTurn(size_t index) {
  turns_since_reading_.insert(index);
  if (clock_.Monotonic() - read_at_ >= kLeastBetweenReadings) Read();
}

void Telemetry::Conclude(size_t index, v1::Result& result) {
  if (turns_since_reading_.contains(index)) Read();
  conditions_[index].Conclude(best_clock_mhz_, result);
}

void Telemetry::Read() {
  const HostReading before = std::exchange(reading_, ReadHost(files_, cpus_, runner_));
  const absl::Duration since = std::exchange(read_at_, clock_.Monotonic());
  for (const size_t index : std::exchange(turns_since_reading_, {})) {
    conditions_[index].Add(before, reading_, absl::ToDoubleSeconds(read_at_ - since));
  }
  best_clock_mhz_ = std::max(best_clock_mhz_, reading_.clock_mhz.value_or(0));
}

}  // namespace ridgeline
