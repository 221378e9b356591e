#pragma once

#include <optional>
#include <vector>

#include "platform/machine/system_files.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// From SMBIOS's tables of type 17, which only root may read. Nothing without them.
std::optional<v1::MemoryModules> ReadMemoryModules(const SystemFiles& files);

// Writes what a reading says of the machine around these CPUs.
void DescribeMachine(const SystemFiles& files, const std::vector<int>& cpus,
                     v1::HealthReading& reading);

}  // namespace ridgeline
