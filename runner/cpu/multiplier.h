#pragma once

#include <memory>

#include "measure/matmul.h"

namespace ridgeline {

// Shares the blocks of a slice among OpenMP's threads. `operands` must outlive it.
std::unique_ptr<Multiplier> NewCpuMultiplier(const Operands& operands);

}  // namespace ridgeline
