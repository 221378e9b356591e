#include "runner/ggml/compute_queue.h"

#include "model/error.h"
#include "runner/ggml/vulkan_device.h"
#include "runner/ggml/vulkan_instance.h"

namespace ridgeline {
namespace {

uint32_t ComputeFamily(VkPhysicalDevice device) {
  uint32_t count = 0;
  vkGetPhysicalDeviceQueueFamilyProperties(device, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  vkGetPhysicalDeviceQueueFamilyProperties(device, &count, families.data());
  for (uint32_t family = 0; family < count; ++family) {
    if ((families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) != 0) return family;
  }
  throw Error(Fault::kUnsupported, "this Vulkan device has no compute queue");
}

}  // namespace

void CheckVulkan(VkResult result) {
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY) ThrowOutOfDeviceMemory();
  if (result == VK_SUCCESS) return;
  throw Error(Fault::kInternal, "a Vulkan call failed with VkResult ", result,
              "; see the kernel's log, and update the driver");
}

ComputeQueue::ComputeQueue(uint32_t index) {
  const auto instance = std::make_shared<VulkanInstance>();
  owned_.Add([instance] {});
  physical_ = instance->Devices().at(index);
  VkPhysicalDeviceSubgroupProperties subgroups{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups};
  vkGetPhysicalDeviceProperties2(physical_, &all);
  warp_size_ = subgroups.subgroupSize;
  most_invocations_ = all.properties.limits.maxComputeWorkGroupInvocations;

  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = ComputeFamily(physical_),
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo device{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue};
  CheckVulkan(vkCreateDevice(physical_, &device, nullptr, &device_));
  owned_.Add([handle = device_] { vkDestroyDevice(handle, nullptr); });
  vkGetDeviceQueue(device_, queue.queueFamilyIndex, 0, &queue_);

  const VkCommandBufferAllocateInfo commands{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = Make(vkCreateCommandPool, vkDestroyCommandPool,
                          {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                           .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                           .queueFamilyIndex = queue.queueFamilyIndex}),
      .commandBufferCount = 1};
  CheckVulkan(vkAllocateCommandBuffers(device_, &commands, &commands_));
}

ComputeQueue::Buffer ComputeQueue::NewBuffer(VkDeviceSize bytes, VkMemoryPropertyFlags wanted) {
  Buffer buffer{
      Make(vkCreateBuffer, vkDestroyBuffer,
           {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
            .size = bytes,
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                     VK_BUFFER_USAGE_TRANSFER_DST_BIT})};
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(device_, buffer.handle, &needs);
  VkPhysicalDeviceMemoryProperties offered{};
  vkGetPhysicalDeviceMemoryProperties(physical_, &offered);
  for (uint32_t type = 0; type < offered.memoryTypeCount; ++type) {
    if ((needs.memoryTypeBits >> type & 1) == 0 ||
        (offered.memoryTypes[type].propertyFlags & wanted) != wanted)
      continue;
    VkDeviceMemory memory =
        Make(vkAllocateMemory, vkFreeMemory,
             {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, nullptr, needs.size, type});
    CheckVulkan(vkBindBufferMemory(device_, buffer.handle, memory, 0));
    if ((wanted & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) != 0)
      CheckVulkan(vkMapMemory(device_, memory, 0, bytes, 0, &buffer.mapped));
    return buffer;
  }
  throw Error(Fault::kUnsupported, "this Vulkan device has no memory for storage buffers");
}

ComputeQueue::Buffer ComputeQueue::NewDeviceBuffer(VkDeviceSize bytes) {
  return NewBuffer(bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

ComputeQueue::Buffer ComputeQueue::NewHostBuffer(VkDeviceSize bytes) {
  return NewBuffer(bytes,
                   VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
}

void ComputeQueue::Record(const std::function<void(VkCommandBuffer)>& commands) {
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  CheckVulkan(vkBeginCommandBuffer(commands_, &begin));
  commands(commands_);
  AddBarrier(commands_);
  CheckVulkan(vkEndCommandBuffer(commands_));
}

void ComputeQueue::Submit() {
  const VkSubmitInfo submit{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands_};
  CheckVulkan(vkQueueSubmit(queue_, 1, &submit, nullptr));
  CheckVulkan(vkQueueWaitIdle(queue_));
}

void AddBarrier(VkCommandBuffer commands) {
  constexpr VkPipelineStageFlags kStages =
      VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  const VkMemoryBarrier barrier{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                VK_ACCESS_MEMORY_WRITE_BIT,
                                VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vkCmdPipelineBarrier(commands, kStages, kStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &barrier, 0,
                       nullptr, 0, nullptr);
}

}  // namespace ridgeline
