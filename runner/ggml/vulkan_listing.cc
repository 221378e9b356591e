#include "runner/ggml/vulkan_listing.h"

#include <ggml.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "measure/device_names.h"
#include "measure/quantization.h"
#include "model/error.h"
#include "runner/ggml/vulkan_instance.h"

namespace ridgeline {
namespace {

bool IsVisible(uint32_t index) {
  // Opening a device overwrites the variable.
  static const std::optional<std::string> inherited = []() -> std::optional<std::string> {
    const char* list = std::getenv("GGML_VK_VISIBLE_DEVICES");
    return list != nullptr ? std::optional(list) : std::nullopt;
  }();
  if (!inherited) return true;
  std::string list = *inherited;
  std::ranges::replace(list, ',', ' ');
  std::istringstream numbers(list);
  for (uint32_t listed = 0; numbers >> listed;) {
    if (listed == index) return true;
  }
  return false;
}

std::set<std::string> ExtensionsOf(VkPhysicalDevice device) {
  uint32_t count = 0;
  vkEnumerateDeviceExtensionProperties(device, nullptr, &count, nullptr);
  std::vector<VkExtensionProperties> extensions(count);
  vkEnumerateDeviceExtensionProperties(device, nullptr, &count, extensions.data());
  std::set<std::string> names;
  for (const VkExtensionProperties& extension : extensions) names.insert(extension.extensionName);
  return names;
}

// An integrated GPU can fill every heap; a discrete one would crawl on the host's.
int64_t MemoryBytes(VkPhysicalDevice device, bool discrete) {
  VkPhysicalDeviceMemoryProperties memory{};
  vkGetPhysicalDeviceMemoryProperties(device, &memory);
  VkDeviceSize bytes = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if (!discrete) bytes += heap.size;
    if (discrete && (heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) {
      bytes = std::max(bytes, heap.size);
    }
  }
  return static_cast<int64_t>(bytes);
}

// None if it lacks the 16-bit storage that ggml requires of every device.
std::vector<Precision> PrecisionsOf(VkPhysicalDevice device) {
  VkPhysicalDeviceVulkan12Features newer{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features older{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                         &newer};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &older};
  vkGetPhysicalDeviceFeatures2(device, &features);
  if (older.storageBuffer16BitAccess == VK_FALSE) return {};
  if (newer.shaderFloat16 == VK_FALSE) return {Precision::kFp32};
  return {Precision::kFp32, Precision::kFp16, Precision::kInt8,
          Precision::kQ8_0, Precision::kQ4_0, Precision::kQ4KM};
}

struct Found {
  EngineDevice device;
  VulkanPlace place;
  bool preferred = false;  // Over another driver for the same card.
};

std::optional<Found> Examine(VkPhysicalDevice handle, uint32_t index) {
  VkPhysicalDeviceProperties basic{};
  vkGetPhysicalDeviceProperties(handle, &basic);
  if (basic.apiVersion < VK_API_VERSION_1_2) return std::nullopt;

  const std::set<std::string> extensions = ExtensionsOf(handle);
  const bool on_pci = extensions.contains(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME);
  VkPhysicalDevicePCIBusInfoPropertiesEXT pci{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the query fills in driverID.
  VkPhysicalDeviceVulkan12Properties driver{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                                            on_pci ? &pci : nullptr};
  VkPhysicalDeviceVulkan11Properties identity{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &driver};
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &identity};
  vkGetPhysicalDeviceProperties2(handle, &all);

  const bool software = basic.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  const bool integrated = basic.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  // Lavapipe emulates them, in a shape on which ggml's kernels give wrong products.
  const bool matrix_cores =
      !software && extensions.contains(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  EngineDevice device{
      .precisions = PrecisionsOf(handle),
      .name = basic.deviceName,
      .kind = software     ? "software"
              : integrated ? "integrated-gpu"
                           : "discrete-gpu",
      .vendor = basic.vendorID == VK_VENDOR_ID_MESA ? "mesa" : VendorName(basic.vendorID),
      .driver = Concat(driver.driverName, " ", driver.driverInfo),
      .memory_bytes = MemoryBytes(handle, !software && !integrated),
      .facts = {{"vulkan_version", Concat(VK_API_VERSION_MAJOR(basic.apiVersion), ".",
                                          VK_API_VERSION_MINOR(basic.apiVersion))},
                {"matrix_cores", matrix_cores ? "yes" : "no"},
                {kQuantizationFact, QuantizationText(Precision::kFp16)},
                {kBlockProductsFact, "activations=fp16"}}};
  if (on_pci && !software) {
    device.pci_address = PciAddress(pci.pciDomain, pci.pciBus, pci.pciDevice, pci.pciFunction);
  }
  // Other drivers make theirs from the PCI address or the model.
  if (driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY)
    device.uuid = GpuUuid(identity.deviceUUID);
  device.key = software                      ? "software"
               : !device.pci_address.empty() ? device.pci_address
                                             : GpuUuid(identity.deviceUUID);
  const VkDeviceSize limit = std::min<VkDeviceSize>(
      {basic.limits.maxStorageBufferRange, identity.maxMemoryAllocationSize, 1 << 30});
  return Found{
      device,
      {index, static_cast<int64_t>(limit), matrix_cores,
       basic.limits.timestampComputeAndGraphics != VK_FALSE ? basic.limits.timestampPeriod / 1e9
                                                            : 0},
      driver.driverID == VK_DRIVER_ID_MESA_RADV ||
          driver.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY};
}

std::vector<Found> ExamineAll() {
  const VulkanInstance instance;
  const std::vector<VkPhysicalDevice> handles = instance.Devices();
  std::vector<Found> all;
  for (uint32_t index = 0; index < handles.size(); ++index) {
    const std::optional<Found> found =
        IsVisible(index) ? Examine(handles[index], index) : std::nullopt;
    if (found && !found->device.precisions.empty()) all.push_back(*found);
  }
  std::ranges::stable_sort(all, {}, [](const Found& found) {
    return std::pair(found.device.kind == "software", !found.preferred);
  });
  return all;
}

}  // namespace

VulkanListing ListVulkan() {
  VulkanListing listing{{"vulkan", Concat("ggml ", ggml_version())}};
  for (const Found& found : ExamineAll()) {
    if (listing.places.emplace(found.device.key, found.place).second)
      listing.backend.devices.push_back(found.device);
  }
  if (listing.places.empty()) {
    listing.backend.problem = "no Vulkan driver offers a device with Vulkan 1.2 and 16-bit storage";
  }
  return listing;
}

}  // namespace ridgeline
