#pragma once

#include <string_view>

#include "measure/work_cost.h"

namespace ridgeline {

// MemoryNeeded, for the way that one back end holds a model.
//
// On Vulkan only the matrices are ever narrow, and attention always keeps its scores. This must
// not guess low: a Radeon spills the excess to the host, and only runs slowly.
inline double MemoryNeededOn(std::string_view backend, const Architecture& shape,
                             const Formats& formats, Kernels kernels, const Work& c) {
  if (backend != "vulkan" || c.phase == Phase::kTrain)
    return MemoryNeeded(shape, formats, kernels, c);
  const double saved = 4 * MatrixWeights(shape) - MatrixBytes(shape, formats);
  return MemoryNeeded(shape, Precision::kFp32, Kernels::kPlain, c) - saved;
}

}  // namespace ridgeline
