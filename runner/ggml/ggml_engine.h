#pragma once

#include <memory>

#include "runner/sdk/engine.h"

namespace ridgeline {

// ggml on Vulkan. A process keeps to the device, precision and kernels that it first used.
std::unique_ptr<Engine> NewGgmlEngine();

}  // namespace ridgeline
