#include "runner/ggml/vulkan_instance.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace ridgeline {
namespace {

// The loader searches the system's folders, and not the environment that it was installed in.
void AddDriversBesideTheLoader() {
  Dl_info loader{};
  if (dladdr(reinterpret_cast<void*>(&vkCreateInstance), &loader) == 0) return;
  const std::filesystem::path folder =
      std::filesystem::path(loader.dli_fname).parent_path() / "../share/vulkan/icd.d";
  if (std::filesystem::exists(folder)) setenv("VK_ADD_DRIVER_FILES", folder.c_str(), 0);
}

}  // namespace

VulkanInstance::VulkanInstance() {
  AddDriversBesideTheLoader();
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &application};
  if (vkCreateInstance(&info, nullptr, &instance_) != VK_SUCCESS) instance_ = nullptr;
}

VulkanInstance::~VulkanInstance() {
  if (instance_ != nullptr) vkDestroyInstance(instance_, nullptr);
}

std::vector<VkPhysicalDevice> VulkanInstance::Devices() const {
  if (instance_ == nullptr) return {};
  uint32_t count = 0;
  vkEnumeratePhysicalDevices(instance_, &count, nullptr);
  std::vector<VkPhysicalDevice> devices(count);
  vkEnumeratePhysicalDevices(instance_, &count, devices.data());
  devices.resize(count);
  return devices;
}

}  // namespace ridgeline
