#pragma once

#include <memory>
#include <vector>

#include "measure/formats.h"
#include "runner/torch/operators.h"

namespace ridgeline {

// Whose matrix products run where both oneDNN and cpu::Multiply could.
enum class CpuProducts { kFastest, kOneDnn, kPanels };

// Packed weights, fused epilogues and fused attention. The precision is one of those below.
std::unique_ptr<Operators> TunedCpuOperators(const Formats& formats,
                                             CpuProducts products = CpuProducts::kFastest);

std::vector<Precision> TunedCpuPrecisions();

// Whether oneDNN, and so stock libtorch, has a matrix kernel for it on this CPU.
bool OneDnnMultiplies(Precision precision);
// And whether that kernel has instructions for the type.
bool OneDnnMultipliesNatively(Precision precision);

}  // namespace ridgeline
