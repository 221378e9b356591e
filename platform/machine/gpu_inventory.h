#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "platform/machine/gpu.h"
#include "platform/machine/system_files.h"

namespace ridgeline {

// The library as it is, or its path under WSL2, which keeps it in a folder of its own.
std::string LocateNvml(const SystemFiles& files, const std::string& library);

// Every GPU of the machine, whether or not a driver has it, from NVML, amdgpu and the PCI bus.
std::vector<Gpu> ListGpus(const SystemFiles& files, const std::string& nvml_library,
                          absl::Duration timeout);

// Changes when a GPU's driver is installed, upgraded, loaded or unloaded, or access to it changes.
// Cheap enough to take before every lease.
std::string DriverStamp(const SystemFiles& files);

}  // namespace ridgeline
