#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "measure/matmul.h"
#include "measure/setup.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// One card, which the process has made its own.
class Gpu : public Processor {
 public:
  virtual c10::Device device() const = 0;
  virtual void ResetPeakMemory() = 0;
  virtual int64_t PeakMemoryBytes() = 0;
};

using RecorderMaker = std::unique_ptr<Recorder> (*)();
std::unique_ptr<Gpu> OpenAtenGpu(int index, RecorderMaker new_recorder);

// The little that needs the CUDA or HIP headers. Only a build for a GPU defines these.

// The visible devices, in libtorch's order.
Backend DescribeGpus();
// Records on the current stream, which must not be the default one.
std::unique_ptr<Recorder> NewGraphRecorder();
std::unique_ptr<Multiplier> NewCudaMultiplier(c10::Device device, const Operands& operands);

struct GpuDriver {
  decltype(&DescribeGpus) describe;
  std::unique_ptr<Gpu> (*open)(int index);
  decltype(&NewCudaMultiplier) new_multiplier = nullptr;  // ROCm has none.
};

}  // namespace ridgeline
