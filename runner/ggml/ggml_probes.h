#pragma once

#include <span>
#include <vector>

#include "measure/ceilings.h"
#include "runner/ggml/vulkan_device.h"

namespace ridgeline {

// Probes for a Vulkan device's ceilings. `device` must outlive them.
std::vector<Probe> GgmlProbes(const VulkanDevice& device, Precision precision,
                              std::span<const MemoryLevel> levels);

// Products alone, on a device that was opened for that arithmetic.
std::vector<Probe> GgmlProbesIn(std::string_view arithmetic, const VulkanDevice& device);

}  // namespace ridgeline
