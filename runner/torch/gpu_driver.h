#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "measure/matmul.h"
#include "measure/setup.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// The little that needs the CUDA or HIP headers. Only a build for a GPU defines these.

// The visible devices, in libtorch's order.
Backend DescribeGpus();
// Records on the current stream, which must not be the default one.
std::unique_ptr<Recorder> NewGraphRecorder();
std::unique_ptr<Multiplier> NewCudaMultiplier(c10::Device device, const Operands& operands);

struct GpuDriver {
  decltype(&DescribeGpus) describe;
  decltype(&NewGraphRecorder) new_recorder;
  decltype(&NewCudaMultiplier) new_multiplier = nullptr;  // ROCm has none.
};

}  // namespace ridgeline
