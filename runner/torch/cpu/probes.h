#pragma once

#include <span>
#include <vector>

#include "measure/ceilings.h"
#include "measure/work.h"

namespace ridgeline {

// Probes for the CPU's ceilings, on OpenMP's current thread count.
std::vector<Probe> CpuProbes(Precision precision, std::span<const MemoryLevel> levels);

}  // namespace ridgeline
