#pragma once

#include <memory>

#include "runner/sdk/engine.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// The little that needs the CUDA or HIP headers.
class GpuDriver {
 public:
  virtual ~GpuDriver() = default;

  // The visible devices, in libtorch's order.
  virtual Backend Describe() = 0;

  // Records on the current stream, which must not be the default one.
  virtual std::unique_ptr<Recorder> NewRecorder() = 0;
};

// Defined only in a build against a CUDA or ROCm libtorch.
GpuDriver& CudaDriver();

}  // namespace ridgeline
