#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/machine/gpu.h"
#include "platform/machine/system_files.h"

namespace ridgeline {

// The cards that the amdgpu driver has, in PCI order.
std::vector<Gpu> ListAmdGpus(const SystemFiles& files);

// A number from the card's hwmon folder, whatever that is called.
std::optional<int64_t> ReadHwmon(const SystemFiles& files, const std::string& sysfs_folder,
                                 const std::string& name);

}  // namespace ridgeline
