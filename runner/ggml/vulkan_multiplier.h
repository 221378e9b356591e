#pragma once

#include <memory>

#include "measure/matmul.h"
#include "runner/ggml/vulkan_listing.h"

namespace ridgeline {

// Runs matmul.comp through Vulkan itself, since ggml leaves no say over workgroups.
std::unique_ptr<Multiplier> NewVulkanMultiplier(const VulkanPlace& place, const Operands& operands);

}  // namespace ridgeline
