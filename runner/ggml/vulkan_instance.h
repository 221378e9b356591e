#pragma once

#include <vulkan/vulkan.h>

#include <vector>

namespace ridgeline {

// A Vulkan 1.2 instance, with the drivers of the system and those installed beside the loader.
class VulkanInstance {
 public:
  VulkanInstance();
  VulkanInstance(const VulkanInstance&) = delete;
  ~VulkanInstance();

  // In Vulkan's own order. None if there is no driver.
  std::vector<VkPhysicalDevice> Devices() const;

 private:
  VkInstance instance_ = nullptr;
};

}  // namespace ridgeline
