#pragma once

#include <memory>

#include "runner/ggml/vulkan_listing.h"
#include "runner/measure/matmul.h"

namespace ridgeline {

// Runs matmul.comp through Vulkan itself, since ggml leaves no say over workgroups.
std::unique_ptr<Multiplier> NewVulkanMultiplier(const VulkanPlace& place, const Operands& operands);

}  // namespace ridgeline
