#pragma once

#include <c10/core/ScalarType.h>

#include <span>
#include <vector>

#include "runner/measure/ceilings.h"

namespace ridgeline {

// Probes for the CPU's ceilings, on OpenMP's current thread count.
std::vector<Probe> CpuProbes(c10::ScalarType type, std::span<const MemoryLevel> levels);

}  // namespace ridgeline
