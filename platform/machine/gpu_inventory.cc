#include "platform/machine/gpu_inventory.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "measure/device_names.h"
#include "platform/machine/amdgpu.h"
#include "platform/machine/host.h"
#include "platform/machine/nvidia.h"

namespace ridgeline {
namespace {

constexpr const char* kInstallNvidia =
    "the NVIDIA driver's libraries are missing; install the driver, and in a container pass the "
    "GPU "
    "in";

// A card that no vendor's interface lists. Nothing for any other PCI device.
std::optional<Gpu> DescribeBareCard(const SystemFiles& files, const std::string& folder,
                                    const absl::Status& nvml) {
  constexpr int64_t kDisplayClass = 0x03;
  Gpu gpu{.vendor = VendorName(files.Hexadecimal(folder + "/vendor").value_or(0)),
          .pci_address = folder.substr(folder.rfind('/') + 1)};
  if (files.Hexadecimal(folder + "/class").value_or(0) >> 16 != kDisplayClass ||
      gpu.vendor.empty()) {
    return std::nullopt;
  }
  gpu.facts["pci_device"] = files.Text(folder + "/device").value_or("");
  gpu.render_node = RenderNodeOf(files, folder);
  const std::string driver = files.LinkName(folder + "/driver");
  if (gpu.vendor == "nvidia") {
    // The kernel's half of the driver still knows the card, so its id survives a broken upgrade.
    const std::string information = "/proc/driver/nvidia/gpus/" + gpu.pci_address + "/information";
    const std::string uuid = files.Field(information, "GPU UUID").value_or("");
    gpu.kind = "discrete-gpu";
    gpu.name = files.Field(information, "Model").value_or("");
    gpu.uuid = uuid.find('?') == std::string::npos ? uuid : "";
    gpu.problem = absl::IsNotFound(nvml) ? kInstallNvidia
                  : !nvml.ok()           ? std::string(nvml.message())
                                         : "NVML does not show the card to this process; see "
                                           "`nvidia-smi`, and the devices that its cgroup allows";
  } else if (driver.empty() || driver == "vfio-pci") {
    gpu.problem = "no kernel driver has the card; install its firmware, and see `dmesg`";
  }
  return gpu;
}

}  // namespace

std::string LocateNvml(const SystemFiles& files, const std::string& library) {
  const std::string in_wsl2 = "/usr/lib/wsl/lib/" + library;
  return IsWsl2(files) && files.Exists(in_wsl2) ? in_wsl2 : library;
}

std::vector<Gpu> ListGpus(const SystemFiles& files, const std::string& nvml_library,
                          absl::Duration timeout) {
  const auto nvidia = ListNvidiaGpus(LocateNvml(files, nvml_library), timeout);
  std::vector<Gpu> gpus = nvidia.value_or(std::vector<Gpu>());
  for (const Gpu& gpu : ListAmdGpus(files)) gpus.push_back(gpu);
  for (const std::string& folder : files.List("/sys/bus/pci/devices")) {
    const std::optional<Gpu> bare = DescribeBareCard(files, folder, nvidia.status());
    if (bare && std::ranges::count(gpus, bare->pci_address, &Gpu::pci_address) == 0) {
      gpus.push_back(*bare);
    }
  }
  return gpus;
}

std::string DriverStamp(const SystemFiles& files) {
  std::vector<std::string> paths = {"/etc/ld.so.cache", "/dev/kfd", "/dev/nvidiactl"};
  for (const char* folder : {"/dev/dri", "/usr/share/vulkan/icd.d", "/etc/vulkan/icd.d"}) {
    for (const std::string& path : files.List(folder)) paths.push_back(path);
  }
  std::string stamp = files.Text("/proc/driver/nvidia/version").value_or("") +
                      files.Text("/sys/module/amdgpu/version").value_or("");
  for (const std::string& path : paths) absl::StrAppend(&stamp, "\n", path, files.Stamp(path));
  return stamp;
}

}  // namespace ridgeline
