#pragma once

#include <absl/time/time.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/system/clock.h"
#include "platform/machine/gpu.h"
#include "platform/machine/host_reading.h"
#include "platform/machine/system_files.h"

namespace ridgeline {

// What a GPU says of itself at one moment. A sensor that it lacks gives nothing.
struct GpuReading {
  std::optional<double> utilization;  // From 0 to 1, as is the next.
  std::optional<double> memory_utilization;
  std::optional<double> clock_mhz;
  std::optional<double> memory_clock_mhz;
  std::optional<double> temperature_c;
  std::optional<double> power_w;
  std::optional<double> energy_j;  // Only ever grows.
  std::optional<double> other_processes;
  // Of "power_cap", "thermal", "slowdown" and "power_brake".
  std::optional<std::set<std::string>> throttle_reasons;
  std::optional<double> power_limit_share;  // The power over its limit, where there are no reasons.
};

class GpuSensor {
 public:
  virtual ~GpuSensor() = default;
  virtual GpuReading Read(const Runners& runners) = 0;
};

// `files` and `clock` must outlive it.
std::unique_ptr<GpuSensor> NewAmdgpuSensor(const SystemFiles& files, const Gpu& gpu,
                                           const Clock& clock);

// Reads as the first, with the power, the energy and the other processes of all. Each of those is
// unknown if any card's is.
std::unique_ptr<GpuSensor> SumOfSensors(std::vector<std::unique_ptr<GpuSensor>> sensors);

struct NvmlSensorOptions {
  std::string library;
  bool runners_compute = false;  // They use CUDA, so NVML lists them, perhaps under other pids.
  absl::Duration timeout = absl::Seconds(5);
};

// After one reading that outlasts the timeout, it gives nothing for good.
std::unique_ptr<GpuSensor> NewNvmlSensor(const Gpu& gpu, const NvmlSensorOptions& options);

}  // namespace ridgeline
