#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "runner/sdk/engine.h"

namespace ridgeline {

// What it takes to open a device.
struct VulkanPlace {
  uint32_t index = 0;  // In Vulkan's own order.
  int64_t max_tensor_bytes = 0;
  bool has_matrix_cores = false;
  double tick_seconds = 0;  // Of its timestamps. 0 if it has none.
};

struct VulkanListing {
  Backend backend;
  std::map<std::string, VulkanPlace> places;  // By the device's key.
};

// Asks Vulkan itself, since ggml hides software devices and calls them GPUs when shown. A card
// with two drivers comes once. Honours GGML_VK_VISIBLE_DEVICES as the process inherited it.
VulkanListing ListVulkan();

}  // namespace ridgeline
