#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "platform/machine/gpu_sensor.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Gathers a GPU's readings for each case. Its sensors average over up to a second, which is longer
// than most rounds, so load, clocks and power come from the case's energy window. Throttling, heat
// and other processes come from all of its turns.
class GpuWatch {
 public:
  static constexpr absl::Duration kReadEvery = absl::Milliseconds(200);
  static constexpr double kWindowSeconds = 3;

  // `clock` must outlive it.
  GpuWatch(std::unique_ptr<GpuSensor> sensor, const Clock& clock)
      : sensor_(std::move(sensor)), clock_(clock) {}

  void set_runners(const Runners& runners) { runners_ = runners; }

  // Says that it is the turn of the case with that index, and takes a reading if one is due.
  void Poll(size_t index);

  void OpenWindow();

  // The window's mean power, if the GPU reports it.
  std::optional<double> CloseWindow();

  // Whether another process is on the card now.
  bool IsShared() { return sensor_->Read(runners_).other_processes > 0; }

  // Writes the case's utilization, conditions and flags.
  void Conclude(size_t index, v1::Result& result);

 private:
  struct Readings {
    std::vector<GpuReading> all;
    std::vector<GpuReading> settled;  // In the window, after its first second.
  };

  struct Window {
    absl::Duration opened_at;
    std::optional<double> energy_j;
  };

  GpuReading Read();

  std::unique_ptr<GpuSensor> sensor_;
  const Clock& clock_;
  Runners runners_;
  size_t index_ = 0;
  absl::Duration read_at_ = -absl::InfiniteDuration();
  std::optional<Window> window_;
  std::map<size_t, Readings> readings_;
  double best_clock_mhz_ = 0;
};

}  // namespace ridgeline
