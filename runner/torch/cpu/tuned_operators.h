#pragma once

#include <memory>

#include "measure/formats.h"
#include "runner/cpu/processor.h"
#include "runner/torch/operators.h"

namespace ridgeline {

// Whose matrix products run where both oneDNN and cpu::Multiply could.
enum class CpuProducts { kFastest, kOneDnn, kPanels };

// Packed weights, fused epilogues and fused attention. The precision is one of cpu::Precisions.
std::unique_ptr<Operators> TunedCpuOperators(const Formats& formats,
                                             CpuProducts products = CpuProducts::kFastest);

}  // namespace ridgeline
