#include "agent/devices/discovery.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "agent/devices/remedies.h"
#include "agent/devices/runner_checks.h"
#include "agent/devices/visibility.h"
#include "agent/engines/engine_discovery.h"
#include "common/hub/file_checksums.h"
#include "common/system/checksum.h"
#include "common/system/log.h"
#include "common/system/paths.h"
#include "common/text/text.h"
#include "platform/machine/cgroup.h"
#include "platform/machine/cpu.h"
#include "platform/machine/gpu_inventory.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

// A back end, and the runner that serves it.
struct Served {
  RunnerCommand runner;
  Backend backend;
  std::string build;
};

std::string BuildOf(const fs::path& program) {
  return Sha256OfFile(program).value_or("").substr(0, 16);
}

std::string NativeBackend(const Gpu& gpu) {
  return gpu.vendor == "nvidia" ? "cuda" : gpu.vendor == "amd" ? "rocm" : "";
}

const EngineDevice* OfferFor(const Gpu& gpu, const Backend& backend) {
  const auto found = std::ranges::find_if(
      backend.devices, [&](const EngineDevice& offered) { return IsSameCard(gpu, offered); });
  return found == backend.devices.end() ? nullptr : &*found;
}

// The system's word stands, so that a card reads the same through every back end.
void FillGaps(Gpu& gpu, const EngineDevice& offered) {
  if (gpu.name.empty()) gpu.name = offered.name;
  if (gpu.kind.empty()) gpu.kind = offered.kind;
  if (gpu.uuid.empty()) gpu.uuid = offered.uuid;
  if (gpu.memory_bytes == 0) gpu.memory_bytes = offered.memory_bytes;
  gpu.cache_bytes = std::max(gpu.cache_bytes, offered.cache_bytes);
}

void Attach(const Served& served, const EngineDevice& offered, LocalDevice& local) {
  local.runner = served.runner;
  local.prober = {served.runner, served.backend.name, offered.key, offered.precisions};
  local.key = offered.key;
  local.offered_name = offered.name;
  v1::Device& device = local.device;
  device.set_engine_version(served.backend.engine_version);
  if (!offered.driver.empty()) device.set_driver(offered.driver);
  for (const Precision precision : offered.precisions) device.add_precisions(Name(precision));
  device.mutable_facts()->insert(offered.facts.begin(), offered.facts.end());
  if (!served.build.empty()) (*device.mutable_facts())["runner_build"] = served.build;
}

class Discovery {
 public:
  Discovery(const SystemFiles& files, const DiscoveryOptions& options)
      : files_(files), options_(options) {}

  std::vector<LocalDevice> Run() {
    AskRunners();
    for (const auto& [name, served] : served_) {
      if (served.backend.devices.empty()) options_.on_idle_backend(served.backend);
    }
    AddCpu();
    AddCpuProber(devices_.front());
    std::vector<Gpu> gpus = ListGpus(files_, options_.nvml_library, options_.check_timeout);
    AddGpusThatOnlyRunnersSee(gpus);
    for (const Gpu& gpu : gpus) {
      const bool has_instances =
          gpu.partitioned && std::ranges::count(gpus, gpu.uuid, &Gpu::parent_uuid) > 0;
      if (!has_instances && IsShown(gpu, gpus)) AddGpu(gpu);
    }
    ShareProbers();
    AddSoftwareDevices();
    return std::move(devices_);
  }

 private:
  void AskRunners() {
    for (const fs::path& program : FindPrograms(options_.runner_folders)) {
      const auto backends = DescribeRunner({program}, options_.check_timeout);
      if (!backends.ok()) {
        broken_runners_[program] = ValidUtf8(
            absl::StrCat(program.string(), " does not work: ", backends.status().message()));
        LogWarning(broken_runners_[program]);
        continue;
      }
      const std::string build = BuildOf(program);
      for (const Backend& backend : *backends)
        served_.try_emplace(backend.name, Served{{program}, backend, build});
    }
  }

  // A runner that does not answer cannot say what it serves, so its name and folder must.
  std::optional<std::string> BrokenRunnerFor(const std::string& backend) const {
    for (const auto& [program, problem] : broken_runners_) {
      const std::string folder = program.parent_path().filename();
      const bool for_gpu = folder == "cuda" || folder == "rocm";
      if (program.filename() == "runner-ggml" ? backend == "vulkan"
          : for_gpu                           ? backend == folder
                                              : backend != "vulkan") {
        return problem;
      }
    }
    return std::nullopt;
  }

  LocalDevice& Add(v1::Device device, const std::string& hardware_id) {
    device.set_hardware_id(hardware_id);
    device.set_device_id(hardware_id + ":" + device.backend());
    return devices_.emplace_back(LocalDevice{std::move(device)});
  }

  void AddCpu() {
    LocalDevice& cpu = Add(DescribeCpu(files_, AllowedCpus()), options_.agent + "/cpu");
    const auto served = served_.find("cpu");
    if (served != served_.end() && !served->second.backend.devices.empty()) {
      return Attach(served->second, served->second.backend.devices.front(), cpu);
    }
    cpu.device.set_unusable(
        BrokenRunnerFor("cpu").value_or("there is no runner for the CPU") +
        "; add the package ridgeline-torch, or run scripts/build in a checkout");
  }

  void AddCpuProber(LocalDevice& cpu) const {
    const std::vector<fs::path> found = FindPrograms(options_.runner_folders, "probe");
    const auto program = std::ranges::find(found, "probe", &fs::path::filename);
    const auto backends = program != found.end()
                              ? DescribeRunner({*program}, options_.check_timeout)
                              : absl::NotFoundError("it is not beside the agent");
    if (backends.ok()) {
      cpu.prober = {{*program}, "cpu", "", backends->at(0).devices.at(0).precisions};
      (*cpu.device.mutable_facts())["probe_build"] = BuildOf(*program);
    } else if (program != found.end() || (!cpu.prober && !options_.engines.empty())) {
      LogWarning("the CPU's ceilings need the program `probe`: ", backends.status().message());
    }
  }

  // A card whose own back end has no runner that works is probed through another.
  void ShareProbers() {
    for (LocalDevice& local : devices_) {
      for (const LocalDevice& other : devices_) {
        if (!local.prober && other.device.hardware_id() == local.device.hardware_id())
          local.prober = other.prober;
      }
    }
  }

  void AddSoftwareDevices() {
    for (const auto& [name, served] : served_) {
      for (const EngineDevice& offered : served.backend.devices) {
        if (offered.kind != "software") continue;
        v1::Device device;
        device.set_name(offered.name);
        device.set_kind(offered.kind);
        device.set_vendor(offered.vendor);
        device.set_backend(name);
        if (const auto memory = UsableMemoryBytes(files_)) device.set_memory_bytes(*memory);
        Attach(served, offered, Add(device, options_.agent + "/cpu"));
      }
    }
  }

  // As in WSL2, or a container with no sysfs.
  void AddGpusThatOnlyRunnersSee(std::vector<Gpu>& gpus) const {
    for (const auto& [name, served] : served_) {
      for (const EngineDevice& offered : served.backend.devices) {
        const auto same = [&](const Gpu& gpu) { return IsSameCard(gpu, offered); };
        if (!offered.kind.ends_with("-gpu") || std::ranges::any_of(gpus, same)) continue;
        // With no identity, it could not be told from the others or found again.
        if (offered.uuid.empty() && offered.pci_address.empty()) continue;
        gpus.push_back(
            {.vendor = offered.vendor, .pci_address = offered.pci_address, .uuid = offered.uuid});
      }
    }
  }

  // The vendor's own runtime knows best which cards its indices mean, and its choice then holds for
  // Vulkan too. It shows at most one MIG instance, though.
  bool IsShown(const Gpu& gpu, const std::vector<Gpu>& all) const {
    if (!IsVisibilityLimited(gpu)) return true;
    const auto native = served_.find(NativeBackend(gpu));
    const bool runtime_decides = native != served_.end() &&
                                 !native->second.backend.devices.empty() &&
                                 std::ranges::none_of(all, &Gpu::partitioned);
    return runtime_decides ? OfferFor(gpu, native->second.backend) != nullptr
                           : IsVisible(files_, gpu, all);
  }

  // The back end as a runner for this GPU alone finds it.
  std::optional<Served> ServedFor(const Gpu& gpu, const std::string& backend) const {
    if (!served_.contains(backend)) return std::nullopt;
    Served served = served_.at(backend);
    if (backend != "cuda" || gpu.uuid.empty()) return served;
    served.runner.environment["CUDA_VISIBLE_DEVICES"] = gpu.uuid;
    if (gpu.parent_uuid.empty()) return served;
    const auto alone = DescribeRunner(served.runner, options_.check_timeout);
    served.backend = alone.ok() && !alone->empty()
                         ? alone->front()
                         : Backend{.problem = ValidUtf8(alone.status().message())};
    return served;
  }

  void AddGpu(Gpu gpu) {
    std::vector<std::pair<std::string, std::optional<Served>>> ways;
    for (const std::string& backend : {NativeBackend(gpu), std::string("vulkan")}) {
      const bool mig = gpu.partitioned || !gpu.parent_uuid.empty();
      if (backend.empty() || (mig && backend == "vulkan")) continue;
      const auto& [name, served] = ways.emplace_back(backend, ServedFor(gpu, backend));
      if (const auto* offered = served ? OfferFor(gpu, served->backend) : nullptr) {
        FillGaps(gpu, *offered);
      }
    }
    for (const auto& [backend, served] : ways) AddGpuThrough(gpu, backend, served);
  }

  void AddGpuThrough(const Gpu& gpu, const std::string& backend,
                     const std::optional<Served>& served) {
    v1::Device device;
    device.set_name(gpu.name.empty() ? absl::AsciiStrToUpper(gpu.vendor) + " GPU" : gpu.name);
    device.set_kind(gpu.kind);
    device.set_vendor(gpu.vendor);
    device.set_backend(backend);
    if (!gpu.driver.empty()) device.set_driver(gpu.driver);
    if (gpu.memory_bytes > 0) device.set_memory_bytes(gpu.memory_bytes);
    device.mutable_facts()->insert(gpu.facts.begin(), gpu.facts.end());
    if (!gpu.pci_address.empty()) (*device.mutable_facts())["pci_address"] = gpu.pci_address;
    LocalDevice& local =
        Add(device, gpu.uuid.empty() ? options_.agent + "/" + gpu.pci_address : gpu.uuid);
    local.gpu = gpu;

    if (const auto* offered = served ? OfferFor(gpu, served->backend) : nullptr) {
      Attach(*served, *offered, local);
      return Check(local);
    }
    const std::optional<std::string> broken = served ? std::nullopt : BrokenRunnerFor(backend);
    local.device.set_unusable(
        broken && gpu.problem.empty()
            ? WhyCheckFailed(gpu, backend, *broken)
            : WhyNotOffered(files_, gpu, backend,
                            served ? std::optional(served->backend.problem) : std::nullopt));
  }

  void Check(LocalDevice& local) const {
    const v1::Device& device = local.device;
    // A new driver or engine gets a new marker, and so another try.
    const std::string marker =
        Sha256(absl::StrCat(device.device_id(), device.driver(), device.engine_version()))
            .substr(0, 16);
    const absl::Status status =
        CheckDevice(local.runner, {.backend = device.backend(), .device = local.key},
                    options_.check_timeout, options_.marker_folder / marker, files_);
    if (status.ok()) return;
    local.prober.reset();
    local.device.set_unusable(
        WhyCheckFailed(*local.gpu, device.backend(), ValidUtf8(status.message().substr(0, 1000))));
  }

  const SystemFiles& files_;
  const DiscoveryOptions& options_;
  std::map<std::string, Served> served_;
  std::map<fs::path, std::string> broken_runners_;
  std::vector<LocalDevice> devices_;
};

}  // namespace

bool IsSameCard(const Gpu& gpu, const EngineDevice& offered) {
  if (!gpu.uuid.empty() && gpu.uuid == offered.uuid) return true;
  return !gpu.pci_address.empty() && gpu.pci_address == offered.pci_address;
}

DiscoveryOptions DefaultDiscovery(const std::string& agent) {
  return {agent, RunnerFolders(), StateHome() / "ridgeline/probes"};
}

std::vector<LocalDevice> DiscoverDevices(const SystemFiles& files,
                                         const DiscoveryOptions& options) {
  std::vector<LocalDevice> devices = Discovery(files, options).Run();
  AddEngines(options, devices);
  return devices;
}

absl::StatusOr<LocalDevice> ChooseDevice(const std::vector<LocalDevice>& devices,
                                         const std::string& id_or_backend) {
  std::vector<LocalDevice> named;
  std::vector<std::string> ids;
  for (const LocalDevice& local : devices) {
    const v1::Device& device = local.device;
    if (id_or_backend == device.device_id() || id_or_backend == device.backend())
      named.push_back(local);
    ids.push_back(device.device_id());
  }
  // A software device never stands in for a GPU that is broken.
  const auto usable = std::ranges::find_if(named, [](const LocalDevice& local) {
    return local.device.unusable().empty() && local.device.kind() != "software";
  });
  if (!named.empty()) return usable != named.end() ? *usable : named.front();
  return absl::InvalidArgumentError(absl::StrCat("this machine has no device or back end '",
                                                 id_or_backend, "'; it has ",
                                                 absl::StrJoin(ids, ", ")));
}

}  // namespace ridgeline
