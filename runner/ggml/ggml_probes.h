#pragma once

#include <span>
#include <vector>

#include "runner/ggml/vulkan_device.h"
#include "runner/measure/ceilings.h"

namespace ridgeline {

// Probes for a Vulkan device's ceilings. `device` must outlive them.
std::vector<Probe> GgmlProbes(const VulkanDevice& device, Precision precision,
                              std::span<const MemoryLevel> levels);

}  // namespace ridgeline
