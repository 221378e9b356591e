#pragma once

#include <c10/core/TensorOptions.h>

#include <span>
#include <vector>

#include "measure/ceilings.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// Probes made of stock ATen operators, for any device. `processor` must outlive them.
std::vector<Probe> AtenProbes(const at::TensorOptions& options, Processor& processor,
                              std::span<const MemoryLevel> levels);

}  // namespace ridgeline
