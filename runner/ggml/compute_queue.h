#pragma once

#include <vulkan/vulkan.h>

#include <cstdint>
#include <functional>
#include <vector>

namespace ridgeline {

// Throws the Error for any result but success.
void CheckVulkan(VkResult result);

// A Vulkan device with one queue and one command buffer. It owns all that is made through it.
class ComputeQueue {
 public:
  struct Buffer {
    VkBuffer handle = nullptr;
    void* mapped = nullptr;  // If it is on the host.
  };

  // `index` is in Vulkan's own order.
  explicit ComputeQueue(uint32_t index);

  // Calls vkCreate… now and vkDestroy… at the end.
  template <typename Info, typename Handle>
  Handle Make(VkResult (*create)(VkDevice, const Info*, const VkAllocationCallbacks*, Handle*),
              void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*), const Info& info) {
    Handle handle = nullptr;
    CheckVulkan(create(device_, &info, nullptr, &handle));
    owned_.Add([=, device = device_] { destroy(device, handle, nullptr); });
    return handle;
  }

  Buffer NewDeviceBuffer(VkDeviceSize bytes);
  Buffer NewHostBuffer(VkDeviceSize bytes);

  // Replaces the commands that Submit runs.
  void Record(const std::function<void(VkCommandBuffer)>& commands);
  // Returns once the device has finished.
  void Submit();

  VkDevice device() const { return device_; }
  uint32_t warp_size() const { return warp_size_; }
  uint32_t most_invocations() const { return most_invocations_; }  // In a workgroup.

 private:
  // Runs them last to first, also if the queue's constructor throws.
  class Destructors {
   public:
    Destructors() = default;
    Destructors(const Destructors&) = delete;
    ~Destructors() {
      for (; !calls_.empty(); calls_.pop_back()) calls_.back()();
    }
    void Add(std::function<void()> call) { calls_.push_back(std::move(call)); }

   private:
    std::vector<std::function<void()>> calls_;
  };

  Buffer NewBuffer(VkDeviceSize bytes, VkMemoryPropertyFlags wanted);

  Destructors owned_;
  VkPhysicalDevice physical_ = nullptr;
  VkDevice device_ = nullptr;
  VkQueue queue_ = nullptr;
  VkCommandBuffer commands_ = nullptr;
  uint32_t warp_size_ = 0;
  uint32_t most_invocations_ = 0;
};

// Makes later commands wait for earlier ones, and see what they wrote.
void AddBarrier(VkCommandBuffer commands);

}  // namespace ridgeline
