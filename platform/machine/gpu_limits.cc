#include "platform/machine/gpu_limits.h"

#include <algorithm>
#include <bit>

#include "platform/machine/amdgpu.h"
#include "platform/machine/nvml.h"

namespace ridgeline {
namespace {

v1::HealthReading LimitsByNvml(const std::string& library, const std::string& uuid) {
  v1::HealthReading found;
  const auto nvml = Nvml::Open(library);
  if (!nvml.ok()) return found;
  const auto card = (*nvml)->Get<Nvml::Device>("nvmlDeviceGetHandleByUUID", uuid.c_str());
  if (!card) return found;
  const auto ask = [&](const char* function) {
    return static_cast<int>((*nvml)->Get<unsigned>(function, *card).value_or(0));
  };
  v1::PcieLink& link = *found.mutable_link();
  link.set_width(ask("nvmlDeviceGetCurrPcieLinkWidth"));
  link.set_most_width(ask("nvmlDeviceGetMaxPcieLinkWidth"));
  link.set_generation(ask("nvmlDeviceGetCurrPcieLinkGeneration"));
  link.set_most_generation(ask("nvmlDeviceGetMaxPcieLinkGeneration"));
  if (const int milliwatts = ask("nvmlDeviceGetPowerManagementLimit"))
    found.set_power_limit_w(milliwatts / 1e3);
  if (const int milliwatts = ask("nvmlDeviceGetPowerManagementDefaultLimit"))
    found.set_default_power_limit_w(milliwatts / 1e3);
  return found;
}

// The kernel writes "2.5 GT/s PCIe" for the first, and then 5, 8, 16 and so on.
int GenerationIn(const SystemFiles& files, const std::string& path) {
  const auto rate = static_cast<uint64_t>(LeadingInteger(files.Text(path)).value_or(0));
  return std::max(static_cast<int>(std::bit_width(rate)) - 1, 0);
}

v1::PcieLink LinkInSysfs(const SystemFiles& files, std::string folder) {
  // A card may have a switch of its own, behind which the link always reads as the widest.
  const std::optional<std::string> vendor = files.Text(folder + "/vendor");
  while (vendor && files.Text(folder + "/../vendor") == vendor &&
         files.Exists(folder + "/../../vendor"))
    folder += "/..";
  v1::PcieLink link;
  link.set_width(static_cast<int>(files.Integer(folder + "/current_link_width").value_or(0)));
  link.set_most_width(static_cast<int>(files.Integer(folder + "/max_link_width").value_or(0)));
  link.set_generation(GenerationIn(files, folder + "/current_link_speed"));
  const int own = GenerationIn(files, folder + "/max_link_speed");
  const int slot = GenerationIn(files, folder + "/../max_link_speed");
  link.set_most_generation(slot > 0 ? std::min(own, slot) : own);
  return link;
}

}  // namespace

void DescribeGpuLimits(const SystemFiles& files, const Gpu& gpu, const std::string& nvml_library,
                       v1::HealthReading& reading) {
  if (gpu.vendor == "nvidia") {
    const auto ask = [nvml_library, uuid = gpu.parent_uuid.empty() ? gpu.uuid : gpu.parent_uuid] {
      return LimitsByNvml(nvml_library, uuid);
    };
    return reading.MergeFrom(WithinDeadline(absl::Seconds(5), ask).value_or(v1::HealthReading()));
  }
  const std::string& folder = gpu.sysfs_folder;
  if (folder.empty()) return;
  if (gpu.kind == "discrete-gpu") *reading.mutable_link() = LinkInSysfs(files, folder);
  if (const auto microwatts = ReadHwmon(files, folder, "power1_cap"); microwatts > 0)
    reading.set_power_limit_w(*microwatts / 1e6);
  if (const auto microwatts = ReadHwmon(files, folder, "power1_cap_default"); microwatts > 0)
    reading.set_default_power_limit_w(*microwatts / 1e6);
  const auto gtt = files.Integer(folder + "/mem_info_gtt_total");
  const auto kib = files.IntegerField("/proc/meminfo", "MemTotal");
  if (gpu.kind == "integrated-gpu" && gtt && kib > 0) reading.set_gtt_share(*gtt / (*kib * 1024.0));
}

}  // namespace ridgeline
