#pragma once

#include <span>
#include <vector>

#include "measure/ceilings.h"
#include "runner/ggml/vulkan_device.h"

namespace ridgeline {

// Probes for a Vulkan device's ceilings. `device` must outlive them.
std::vector<Probe> GgmlProbes(const VulkanDevice& device, Precision precision,
                              std::span<const MemoryLevel> levels);

}  // namespace ridgeline
