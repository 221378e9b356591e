#include "platform/machine/nvidia.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/system/status.h"
#include "common/text/text.h"
#include "measure/device_names.h"
#include "platform/machine/nvml.h"

namespace ridgeline {
namespace {

struct PciInfo {
  char legacy_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct MemoryInfo {
  unsigned long long total, free, used;
};

void ReadIdentity(const Nvml& nvml, Nvml::Device handle, Gpu& gpu) {
  gpu.name = ValidUtf8(nvml.Text("nvmlDeviceGetName", handle));
  gpu.uuid = ValidUtf8(nvml.Text("nvmlDeviceGetUUID", handle));
  const auto memory = nvml.Get<MemoryInfo>("nvmlDeviceGetMemoryInfo", handle);
  gpu.memory_bytes = memory ? static_cast<int64_t>(memory->total) : 0;
}

Gpu DescribeCard(const Nvml& nvml, Nvml::Device handle) {
  const std::string version = ValidUtf8(nvml.Text("nvmlSystemGetDriverVersion"));
  Gpu gpu{.vendor = "nvidia",
          .kind = "discrete-gpu",
          .driver = version.empty() ? "" : "nvidia " + version};
  ReadIdentity(nvml, handle, gpu);
  if (const auto pci = nvml.Get<PciInfo>("nvmlDeviceGetPciInfo_v3", handle)) {
    gpu.pci_address = PciAddress(pci->domain, pci->bus, pci->device, 0);
  }
  int major = 0;
  int minor = 0;
  if (nvml.Call("nvmlDeviceGetCudaComputeCapability", handle, &major, &minor) == Nvml::kSuccess) {
    gpu.facts["architecture"] = absl::StrCat("sm_", major, minor);
  }
  if (const auto milliwatts = nvml.Get<unsigned>("nvmlDeviceGetEnforcedPowerLimit", handle)) {
    gpu.facts["power_limit_w"] = absl::StrCat(*milliwatts / 1e3);
  }
  unsigned current = 0;
  unsigned pending = 0;
  gpu.partitioned =
      nvml.Call("nvmlDeviceGetMigMode", handle, &current, &pending) == Nvml::kSuccess &&
      current == 1;
  return gpu;
}

void AddInstances(const Nvml& nvml, Nvml::Device handle, const Gpu& card, std::vector<Gpu>& gpus) {
  const unsigned slots = nvml.Get<unsigned>("nvmlDeviceGetMaxMigDeviceCount", handle).value_or(0);
  for (unsigned slot = 0; slot < slots; ++slot) {
    const auto part = nvml.Get<Nvml::Device>("nvmlDeviceGetMigDeviceHandleByIndex", handle, slot);
    if (!part) continue;
    Gpu instance = card;
    instance.partitioned = false;
    instance.parent_uuid = instance.facts["mig_parent"] = card.uuid;
    ReadIdentity(nvml, *part, instance);
    if (!instance.uuid.empty()) gpus.push_back(instance);
  }
}

absl::StatusOr<std::vector<Gpu>> List(const std::string& library) {
  ASSIGN_OR_RETURN(const auto nvml, Nvml::Open(library));
  std::vector<Gpu> gpus;
  const unsigned count = nvml->Get<unsigned>("nvmlDeviceGetCount_v2").value_or(0);
  for (unsigned index = 0; index < count; ++index) {
    const auto handle = nvml->Get<Nvml::Device>("nvmlDeviceGetHandleByIndex_v2", index);
    if (!handle) continue;
    const Gpu card = DescribeCard(*nvml, *handle);
    gpus.push_back(card);
    if (card.partitioned) AddInstances(*nvml, *handle, card, gpus);
  }
  std::ranges::stable_sort(gpus, {}, &Gpu::pci_address);
  return gpus;
}

}  // namespace

absl::StatusOr<std::vector<Gpu>> ListNvidiaGpus(const std::string& library,
                                                absl::Duration timeout) {
  return WithinDeadline(timeout, [library] { return List(library); })
      .value_or(absl::DeadlineExceededError("the NVIDIA driver hangs; see `dmesg`, and reboot"));
}

bool TakesOneProcess(const Gpu& gpu, const std::string& library) {
  static constexpr int kExclusiveProcess = 3;
  const auto ask = [library, uuid = gpu.uuid] {
    const auto nvml = Nvml::Open(library);
    if (!nvml.ok()) return false;
    const auto handle = (*nvml)->Get<Nvml::Device>("nvmlDeviceGetHandleByUUID", uuid.c_str());
    return handle && (*nvml)->Get<int>("nvmlDeviceGetComputeMode", *handle) == kExclusiveProcess;
  };
  return WithinDeadline(absl::Seconds(5), ask).value_or(false);
}

}  // namespace ridgeline
