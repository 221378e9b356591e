#pragma once

#include <optional>

#include "platform/machine/system_files.h"

// The limits of this process's control group and its ancestors, under cgroup v1 or v2.
namespace ridgeline {

// In cores. Nothing if there is no quota.
std::optional<double> CpuQuota(const SystemFiles& files);

// The machine's memory, or the limit if that is lower.
std::optional<int64_t> UsableMemoryBytes(const SystemFiles& files);

// What could be allocated now without swapping or passing a limit.
std::optional<int64_t> AvailableMemoryBytes(const SystemFiles& files);

// All the time that quotas have held the groups back.
std::optional<double> QuotaThrottledSeconds(const SystemFiles& files);

}  // namespace ridgeline
