#include "platform/machine/amdgpu.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "common/text/text.h"
#include "measure/device_names.h"

namespace ridgeline {
namespace {

// The folder of ROCm's kernel driver for the card. Empty if there is none, or it cannot be read.
std::string KfdNode(const SystemFiles& files, const std::string& pci_address) {
  for (const std::string& node : files.List("/sys/class/kfd/kfd/topology/nodes")) {
    const std::string properties = node + "/properties";
    if (files.IntegerField(properties, "simd_count").value_or(0) == 0) continue;
    const unsigned location = files.IntegerField(properties, "location_id").value_or(0);
    const unsigned domain = files.IntegerField(properties, "domain").value_or(0);
    if (PciAddress(domain, location >> 8, location >> 3 & 31, location & 7) == pci_address) {
      return node;
    }
  }
  return "";
}

void ReadKfd(const SystemFiles& files, Gpu& gpu) {
  const std::string node = KfdNode(files, gpu.pci_address);
  if (node.empty()) return;
  gpu.kfd_node = LeadingInteger(node.substr(node.rfind('/') + 1)).value_or(0);
  const std::string properties = node + "/properties";
  if (const auto target = files.IntegerField(properties, "gfx_target_version"); target > 0) {
    gpu.facts["architecture"] =
        absl::StrFormat("gfx%d%x%x", *target / 10'000, *target / 100 % 100, *target % 100);
  }
  gpu.facts["simd_count"] = files.Field(properties, "simd_count").value_or("");
  if (const auto id = files.Text(node + "/gpu_id")) gpu.facts["kfd_gpu_id"] = *id;
  for (const std::string& cache : files.List(node + "/caches")) {
    const int64_t kib = files.IntegerField(cache + "/properties", "size").value_or(0);
    gpu.cache_bytes = std::max(gpu.cache_bytes, kib * 1024);
  }
}

// One PCI id covers several models, which the revision or the count of SIMDs tells apart.
std::string NameOf(const SystemFiles& files, const Gpu& gpu) {
  const auto id = files.Hexadecimal(gpu.sysfs_folder + "/device");
  const auto revision = files.Hexadecimal(gpu.sysfs_folder + "/revision");
  const std::string start = absl::StrFormat("%04X,\t%02X,\t", id.value_or(0), revision.value_or(0));
  for (const std::string_view line :
       absl::StrSplit(files.Text("/usr/share/libdrm/amdgpu.ids").value_or(""), '\n')) {
    if (line.starts_with(start)) return std::string(line.substr(start.size()));
  }
  static const std::map<std::string, std::string> newer_than_the_list = {
      {"gfx1035 12", "660M"}, {"gfx1035 24", "680M"},  {"gfx1103 8", "740M"},
      {"gfx1103 16", "760M"}, {"gfx1103 24", "780M"},  {"gfx1150 24", "880M"},
      {"gfx1150 32", "890M"}, {"gfx1151 64", "8050S"}, {"gfx1151 80", "8060S"}};
  if (!gpu.facts.contains("architecture")) return "";
  const auto known =
      newer_than_the_list.find(gpu.facts.at("architecture") + " " + gpu.facts.at("simd_count"));
  return known == newer_than_the_list.end() ? "" : "AMD Radeon " + known->second;
}

Gpu DescribeCard(const SystemFiles& files, const std::string& folder) {
  const std::vector<std::string> sensors = files.List(folder + "/hwmon", "hwmon");
  // Only an APU has a north bridge whose voltage it reports.
  const bool apu = !sensors.empty() && files.Text(sensors[0] + "/in1_label") == "vddnb";
  const auto version = files.Text("/sys/module/amdgpu/version");
  Gpu gpu{
      .vendor = "amd",
      .kind = apu               ? "integrated-gpu"
              : sensors.empty() ? ""
                                : "discrete-gpu",
      .pci_address = files.LinkName(folder),
      .driver = "amdgpu " + version.value_or(files.Text("/proc/sys/kernel/osrelease").value_or("")),
      .sysfs_folder = folder};
  if (const auto serial = files.Text(folder + "/unique_id");
      serial && serial->find_first_not_of('0') != std::string::npos) {
    gpu.uuid = "GPU-" + *serial;
  }
  gpu.render_node = RenderNodeOf(files, folder);
  gpu.memory_bytes = files.Integer(folder + "/mem_info_vram_total").value_or(0);
  if (const auto shared = files.Integer(folder + "/mem_info_gtt_total"); apu && shared) {
    gpu.facts["memory_reserved"] = HumanBytes(gpu.memory_bytes);
    gpu.facts["memory_shared"] = HumanBytes(*shared);
    gpu.memory_bytes += *shared;
  }
  if (apu) gpu.facts["power"] = "includes the CPU's";
  if (const auto microwatts = ReadHwmon(files, folder, "power1_cap"); microwatts > 0) {
    gpu.facts["power_limit_w"] = absl::StrCat(*microwatts / 1e6);
  }
  ReadKfd(files, gpu);
  gpu.name = NameOf(files, gpu);
  return gpu;
}

}  // namespace

std::vector<Gpu> ListAmdGpus(const SystemFiles& files) {
  std::vector<Gpu> gpus;
  for (const std::string& card : files.List("/sys/class/drm", "card")) {
    const bool connector = card.find('-', card.rfind('/')) != std::string::npos;
    if (connector || VendorName(files.Hexadecimal(card + "/device/vendor").value_or(0)) != "amd") {
      continue;
    }
    gpus.push_back(DescribeCard(files, card + "/device"));
  }
  std::ranges::sort(gpus, {}, &Gpu::pci_address);
  return gpus;
}

std::optional<int64_t> ReadHwmon(const SystemFiles& files, const std::string& sysfs_folder,
                                 const std::string& name) {
  const std::vector<std::string> sensors = files.List(sysfs_folder + "/hwmon", "hwmon");
  return sensors.empty() ? std::nullopt : files.Integer(sensors[0] + "/" + name);
}

}  // namespace ridgeline
