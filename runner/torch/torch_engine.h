#pragma once

#include <memory>

#include "runner/sdk/engine.h"

namespace ridgeline {

struct GpuDriver;

// libtorch on the CPU: with oneDNN's kernels if it was built with them, and else with ATen's.
std::unique_ptr<Engine> NewCpuEngine();

// libtorch on the GPUs that `driver` reaches.
std::unique_ptr<Engine> NewGpuEngine(const GpuDriver& driver);

}  // namespace ridgeline
