#pragma once

#include <absl/time/time.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/process/runner_process.h"
#include "engines/support/declaration.h"
#include "platform/machine/gpu.h"
#include "platform/machine/system_files.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

inline constexpr const char* kNvmlLibrary = "libnvidia-ml.so.1";

// What measures the ceilings of some hardware, by which every engine there is judged.
struct Prober {
  RunnerCommand program;
  std::string backend;
  std::string key;  // By which it knows the device.
  std::vector<Precision> precisions;
};

// A device of this machine, and how to run cases on it.
struct LocalDevice {
  v1::Device device;
  RunnerCommand runner;
  std::string key;           // By which its runner knows it.
  std::optional<Gpu> gpu;    // Absent for the CPU and software devices.
  std::string offered_name;  // As its back end's driver calls it.

  // The same hardware as each declared engine has it, with that engine's runner and precisions.
  std::vector<LocalDevice> engines;
  // These four are set only in those.
  std::shared_ptr<const EngineDeclaration> engine;
  std::function<RunnerCommand(const std::map<std::string, std::string>& settings)> runner_with;
  std::vector<Gpu> further_gpus;
  // Those that it may put parts of a model on. Each `key` is the engine's name for one.
  std::vector<LocalDevice> further_places;

  std::optional<Prober> prober;

  EngineTraits traits() const { return engine ? engine->traits : EngineTraits(); }
  // What the host's lock calls its GPU. Empty if it has none.
  std::string card() const { return !gpu ? "" : gpu->uuid.empty() ? gpu->pci_address : gpu->uuid; }
  bool is_running() const { return engine && engine->is_running(); }
};

// By UUID or PCI address.
bool IsSameCard(const Gpu& gpu, const EngineDevice& offered);

struct DiscoveryOptions {
  std::string agent;
  // The first runner that has a back end serves it.
  std::vector<std::filesystem::path> runner_folders;
  std::filesystem::path marker_folder;
  std::string nvml_library = kNvmlLibrary;
  absl::Duration check_timeout = absl::Minutes(1);
  std::vector<EngineDeclaration> engines;
  // Hears of each back end whose runner is installed, and finds no device.
  std::function<void(const Backend&)> on_idle_backend = [](const Backend&) {};
};

// With this user's and this installation's folders.
DiscoveryOptions DefaultDiscovery(const std::string& agent);

// Finds the hardware, and asks the runners what they can do there. The CPU comes first. Hardware
// that a back end should reach and cannot is listed too, with the cause and the remedy; hardware
// that a *_VISIBLE_DEVICES variable hides is not.
std::vector<LocalDevice> DiscoverDevices(const SystemFiles& files, const DiscoveryOptions& options);

// The device with that id, or else the first with that back end, a usable one if there is one.
// InvalidArgument lists what there is.
absl::StatusOr<LocalDevice> ChooseDevice(const std::vector<LocalDevice>& devices,
                                         const std::string& id_or_backend);

}  // namespace ridgeline
