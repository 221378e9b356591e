#pragma once

#include <optional>
#include <vector>

#include "measure/ceilings.h"
#include "platform/machine/cpu.h"

namespace ridgeline {

// The memory levels that `threads` threads can use, with how much to read to measure each.
// `spare_bytes` is the memory that is free for the probe.
std::vector<MemoryLevel> LevelsToProbe(const std::vector<CacheLevel>& caches, int threads,
                                       std::optional<int64_t> spare_bytes);

// The same for a GPU, whose last-level cache has `cache_bytes`, or 0 if that is unknown.
std::vector<MemoryLevel> GpuLevelsToProbe(int64_t cache_bytes, std::optional<int64_t> spare_bytes);

}  // namespace ridgeline
