#pragma once

#include <memory>

#include "runner/sdk/engine.h"

namespace ridgeline {

class GpuDriver;

// libtorch on the CPU: with oneDNN's kernels if it was built with them, and else with ATen's.
std::unique_ptr<Engine> NewCpuEngine();

// libtorch on the GPUs that `driver` reaches, which must outlive it.
std::unique_ptr<Engine> NewGpuEngine(GpuDriver& driver);

}  // namespace ridgeline
