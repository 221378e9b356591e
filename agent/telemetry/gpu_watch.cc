#include "agent/telemetry/gpu_watch.h"

#include <algorithm>
#include <cmath>

namespace ridgeline {
namespace {

using Sensor = std::optional<double> GpuReading::*;

std::optional<double> Mean(const std::vector<GpuReading>& readings, Sensor sensor) {
  double sum = 0;
  double count = 0;
  for (const GpuReading& reading : readings) {
    sum += (reading.*sensor).value_or(0);
    count += (reading.*sensor).has_value() ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

std::optional<double> Highest(const std::vector<GpuReading>& readings, Sensor sensor) {
  std::optional<double> highest;
  for (const GpuReading& reading : readings) highest = std::max(highest, reading.*sensor);
  return highest;
}

// The share of readings that gave each reason.
std::map<std::string, double> ThrottleShares(const std::vector<GpuReading>& readings) {
  std::map<std::string, double> shares;
  for (const GpuReading& reading : readings) {
    for (const std::string& reason : reading.throttle_reasons.value_or(std::set<std::string>())) {
      shares[reason] += 1.0 / readings.size();
    }
  }
  return shares;
}

// An APU does not tell its limit. If it slows down while it is cool, that is the cause.
bool IsAtPowerLimit(const std::vector<GpuReading>& readings, bool is_slow) {
  constexpr double kCoolCelsius = 80;
  if (const auto share = Mean(readings, &GpuReading::power_limit_share)) return *share >= 0.95;
  return is_slow && Highest(readings, &GpuReading::temperature_c).value_or(INFINITY) < kCoolCelsius;
}

}  // namespace

GpuReading GpuWatch::Read() {
  GpuReading reading = sensor_->Read(runners_);
  read_at_ = clock_.Monotonic();
  readings_[index_].all.push_back(reading);
  if (window_ && read_at_ - window_->opened_at >= absl::Seconds(1)) {
    readings_[index_].settled.push_back(reading);
  }
  return reading;
}

void GpuWatch::Poll(size_t index) {
  index_ = index;
  if (clock_.Monotonic() - read_at_ >= kReadEvery) Read();
}

void GpuWatch::OpenWindow() {
  window_.reset();
  readings_[index_].settled.clear();
  const GpuReading reading = Read();
  window_ = {read_at_, reading.energy_j};
}

std::optional<double> GpuWatch::CloseWindow() {
  const std::optional<Window> window = std::exchange(window_, std::nullopt);
  const std::optional<double> energy_j = Read().energy_j;
  if (window && window->energy_j && energy_j > window->energy_j) {
    return (*energy_j - *window->energy_j) / absl::ToDoubleSeconds(read_at_ - window->opened_at);
  }
  const std::optional<double> watts = Mean(readings_[index_].settled, &GpuReading::power_w);
  return watts > 0 ? watts : std::nullopt;
}

void GpuWatch::Conclude(size_t index, v1::Result& result) {
  const auto& [all, settled] = readings_[index];
  const std::optional<double> utilization = Mean(settled, &GpuReading::utilization);
  const std::optional<double> clock = Mean(settled, &GpuReading::clock_mhz);
  const std::optional<double> others = Highest(all, &GpuReading::other_processes);
  const std::map<std::string, std::optional<double>> conditions = {
      {"gpu_clock_mhz", clock},
      {"gpu_memory_clock_mhz", Mean(settled, &GpuReading::memory_clock_mhz)},
      {"gpu_memory_utilization", Mean(settled, &GpuReading::memory_utilization)},
      {"gpu_temperature_c", Highest(all, &GpuReading::temperature_c)},
      {"gpu_other_processes", others}};
  for (const auto& [name, value] : conditions) {
    if (value) (*result.mutable_conditions())[name] = *value;
  }
  if (utilization) result.set_utilization(*utilization);
  if (others > 0) result.add_flags("contended");

  for (const auto& [reason, share] : ThrottleShares(all)) {
    (*result.mutable_conditions())["gpu_throttle_" + reason] = share;
    // A card under full load is meant to sit at its power limit.
    result.add_flags(reason == "power_cap" ? "power-capped" : "throttled");
  }
  // With no reasons to go by, a low clock counts only while the card is busy.
  const bool has_reasons = !all.empty() && all.back().throttle_reasons;
  const bool is_slow = clock && utilization > 0.9 && *clock < 0.8 * best_clock_mhz_;
  if (!has_reasons && IsAtPowerLimit(settled, is_slow)) {
    result.add_flags("power-capped");
  } else if (!has_reasons && is_slow) {
    result.add_flags("throttled");
  }
  best_clock_mhz_ = std::max(best_clock_mhz_, clock.value_or(0));
}

}  // namespace ridgeline
