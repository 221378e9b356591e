#pragma once

#include <optional>

#include "agent/devices/system_files.h"

// The limits of this process's control group and its ancestors, under cgroup v1 or v2.
namespace ridgeline {

// In cores. Nothing if there is no quota.
std::optional<double> CpuQuota(const SystemFiles& files);

// The machine's memory, or the limit if that is lower.
std::optional<int64_t> UsableMemoryBytes(const SystemFiles& files);

}  // namespace ridgeline
