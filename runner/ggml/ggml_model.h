#pragma once

#include <memory>

#include "runner/ggml/vulkan_device.h"
#include "runner/sdk/engine.h"

namespace ridgeline {

// Loads `weights` in fp32, fp16 or int8. `device` must outlive the model.
std::unique_ptr<Model> NewGgmlModel(const VulkanDevice& device, const TensorSource& weights,
                                    const Formats& formats, Kernels kernels);

// Of all models and batches that live. A batch has its buffers from its first run on.
int64_t GgmlBytesHeld();

}  // namespace ridgeline
