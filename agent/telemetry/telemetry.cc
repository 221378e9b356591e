#include "agent/telemetry/telemetry.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ridgeline {
namespace {

// Turns shorter than this share a reading.
constexpr absl::Duration kLeastBetweenReadings = absl::Milliseconds(100);

}  // namespace

Telemetry::Telemetry(const SystemFiles& files, std::vector<int> cpus, Runners runners,
                     const Clock& clock, Device device)
    : files_(files),
      cpus_(std::move(cpus)),
      runners_(std::move(runners)),
      clock_(clock),
      kind_(std::move(device.kind)),
      reading_(ReadHost(files, cpus_, runners_)),
      read_at_(clock.Monotonic()),
      turn_ended_at_(read_at_) {
  if (device.sensor) gpu_.emplace(std::move(device.sensor), clock).set_runners(runners_);
}

void Telemetry::SetRunners(const Runners& runners) {
  if (runners == runners_) return;
  runners_ = runners;
  if (gpu_) gpu_->set_runners(runners_);
  StartAfresh();
}

void Telemetry::StartAfresh() {
  turns_since_reading_.clear();
  reading_ = ReadHost(files_, cpus_, runners_);
  read_at_ = clock_.Monotonic();
}

absl::Duration Telemetry::PollEvery() const {
  return gpu_ ? GpuWatch::kReadEvery : absl::InfiniteDuration();
}

void Telemetry::Poll(size_t index) {
  if (gpu_) gpu_->Poll(index);
}

double Telemetry::EnergyWindowSeconds() const {
  if (gpu_) return GpuWatch::kWindowSeconds;
  return OnCpu() && !ReadRapl(files_).empty() ? 2 : 0;
}

void Telemetry::OpenEnergyWindow() {
  window_opened_at_ = clock_.Monotonic();
  if (gpu_) return gpu_->OpenWindow();
  window_start_ = ReadRapl(files_);
}

std::optional<v1::Energy> Telemetry::CloseEnergyWindow(double seconds, int64_t tokens) {
  const double watched = absl::ToDoubleSeconds(clock_.Monotonic() - window_opened_at_);
  const std::optional<double> watts =
      gpu_ ? gpu_->CloseWindow() : RaplWatts(window_start_, ReadRapl(files_), watched);
  // If the agent heard late of either end, the counters cover something else than the runs.
  if (!watts || tokens <= 0 || std::abs(watched - seconds) > 0.1 * seconds) return std::nullopt;
  v1::Energy energy;
  energy.set_power_w(*watts);
  energy.set_joules_per_token(*watts * seconds / tokens);
  energy.set_scope(OnCpu()                     ? "cpu-package"
                   : kind_ == "integrated-gpu" ? "apu-package"
                                               : "gpu-board");
  return energy;
}

void Telemetry::BeginTurn() {
  after_pause_ = clock_.Monotonic() - turn_ended_at_ >= kLeastBetweenReadings;
  if (after_pause_) StartAfresh();
}

void Telemetry::NoteTurn(size_t index) {
  turns_since_reading_.insert(index);
  turn_ended_at_ = clock_.Monotonic();
  // Another pause is likely to follow, so even a short turn cannot share its reading.
  if (after_pause_ || turn_ended_at_ - read_at_ >= kLeastBetweenReadings) Read();
}

void Telemetry::Conclude(size_t index, v1::Result& result) {
  if (turns_since_reading_.contains(index)) Read();
  conditions_[index].Conclude({SpareCores(), OnCpu() ? best_clock_mhz_ : 0}, result);
  if (gpu_) gpu_->Conclude(index, result);
}

bool Telemetry::WasContended() {
  Conditions conditions;
  conditions.Add(reading_, ReadHost(files_, cpus_, runners_),
                 absl::ToDoubleSeconds(clock_.Monotonic() - read_at_));
  return conditions.IsContended(SpareCores()) || (gpu_ && gpu_->IsShared());
}

// A discrete card needs only a thread or two to feed it.
double Telemetry::SpareCores() const {
  return kind_ == "discrete-gpu" ? std::max(cpus_.size() - 2.0, 0.0) : 0;
}

void Telemetry::Read() {
  const HostReading before = std::exchange(reading_, ReadHost(files_, cpus_, runners_));
  const absl::Duration since = std::exchange(read_at_, clock_.Monotonic());
  for (const size_t index : std::exchange(turns_since_reading_, {})) {
    conditions_[index].Add(before, reading_, absl::ToDoubleSeconds(read_at_ - since));
  }
  best_clock_mhz_ = std::max(best_clock_mhz_, reading_.clock_mhz.value_or(0));
}

}  // namespace ridgeline
