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

// Products alone, of floats or of 8-bit integers. None if the device cannot multiply those.
std::vector<Probe> AtenProductProbes(const at::TensorOptions& options, Processor& processor,
                                     const std::string& ceiling);

}  // namespace ridgeline
