#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "agent/devices/discovery.h"

namespace ridgeline {

// One number of a driver that limits a device's power.
struct PowerSetting {
  std::string place;  // A file of sysfs, or an NVIDIA card's UUID.
  int64_t microwatts = 0;
};

struct PowerRange {
  std::vector<PowerSetting> settings;  // As they are now.
  int64_t packages = 1;                // Each has an equal part of the limit.
  int64_t least_microwatts = 0;        // Both for each package.
  int64_t most_microwatts = 0;         // The default, or what the owner has set if that is lower.
};

// NVML, amdgpu and RAPL.
struct PowerDrivers {
  SystemFiles files = SystemFiles();
  std::string nvml_library = kNvmlLibrary;

  // Unimplemented, with the reason, if the device has no limit that can be set.
  absl::StatusOr<PowerRange> Read(const LocalDevice& device) const;
  // It reads the setting back. Unimplemented gives the cause and the remedy.
  absl::Status Write(const PowerSetting& setting) const;
};

}  // namespace ridgeline
