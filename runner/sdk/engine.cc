#include "runner/sdk/engine.h"

#include <algorithm>

#include "model/error.h"

namespace ridgeline {

EngineDevice DeviceFor(const Backend& backend, const Setup& setup) {
  if (setup.backend != backend.name) {
    throw Error(Fault::kUnsupported, "this runner has no back end '", setup.backend, "'");
  }
  if (backend.devices.empty()) throw Error(Fault::kInternal, backend.problem);
  const auto device = setup.device.empty()
                          ? backend.devices.begin()
                          : std::ranges::find(backend.devices, setup.device, &EngineDevice::key);
  if (device == backend.devices.end()) {
    throw Error(Fault::kInternal, backend.name, " no longer finds the device ", setup.device,
                "; `agent devices` shows what there is");
  }
  if (std::ranges::count(device->precisions, setup.precision) == 0) {
    throw Error(Fault::kUnsupported, "this device has no ", Name(setup.precision), " kernels in ",
                backend.name);
  }
  return *device;
}

void RequireOwnKvType(const Setup& setup) {
  const KvType own = OwnKvType(setup.precision);
  if (setup.formats().kv_type == own) return;
  throw Error(Fault::kUnsupported, "these ", Name(setup.kernels), " kernels on ", setup.backend,
              " keep the KV cache of ", Name(setup.precision), " only in ", Name(own));
}

std::vector<Probe> Engine::Probes(const Setup&, std::span<const MemoryLevel>, std::string_view) {
  throw Error(Fault::kInvalid,
              "the program `probe` is missing; install it beside the agent, or run scripts/build");
}

std::unique_ptr<Trainer> Engine::NewTrainer(const TensorSource&, const Setup& setup) {
  throw Error(Fault::kUnsupported, setup.backend,
              " cannot train; choose `devices: {backend: [cpu, cuda, rocm]}`");
}

std::unique_ptr<Multiplier> Engine::NewMultiplier(const Setup& setup, const Operands&) {
  throw Error(Fault::kUnsupported, "this ", setup.backend,
              " runner has no matmul workload; choose `devices: {backend: [cpu, vulkan, cuda]}`");
}

}  // namespace ridgeline
