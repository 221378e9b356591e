#pragma once

#include <span>
#include <vector>

#include "runner/gpt2/case.h"
#include "runner/measure/ceilings.h"

namespace ridgeline {

// Probes for the CPU's ceilings, on OpenMP's current thread count.
std::vector<Probe> CpuProbes(Precision precision, std::span<const MemoryLevel> levels);

}  // namespace ridgeline
