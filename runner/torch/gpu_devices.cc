// All that differs between CUDA's runtime and HIP's. It needs no libtorch built for either.

#ifdef RIDGELINE_ROCM
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#define RIDGELINE_GPU(name) hip##name
using DeviceProperties = hipDeviceProp_t;
#else
#include <cuda_runtime_api.h>
#define RIDGELINE_GPU(name) cuda##name
using DeviceProperties = cudaDeviceProp;
#endif

#include <torch/version.h>

#include <cstdlib>

#include "measure/device_names.h"
#include "measure/quantization.h"
#include "model/error.h"
#include "runner/torch/gpu_driver.h"

namespace ridgeline {
namespace {

// For a device that has ATen's packed products.
void AddBlockPrecisions(EngineDevice& device) {
  device.precisions.insert(device.precisions.end(),
                           {Precision::kQ8_0, Precision::kQ4_0, Precision::kQ4KM});
  device.facts[kBlockProductsFact] = "activations=bf16 dot=int4pack";
}

#ifdef RIDGELINE_ROCM
std::string UuidOf(int index, const DeviceProperties&) {
  hipUUID uuid{};
  return hipDeviceGetUuid(&uuid, index) == hipSuccess ? GpuUuid(uuid.bytes) : "";
}

Backend BackendWithoutDevices() {
  return {"rocm",
          Concat("libtorch ", TORCH_VERSION, ", HIP ", HIP_VERSION_MAJOR, ".", HIP_VERSION_MINOR)};
}

void AddVendorFacts(const DeviceProperties& properties, EngineDevice& device) {
  const std::string target = properties.gcnArchName;
  device.vendor = "amd";
  device.facts["architecture"] = target.substr(0, target.find(':'));
  for (const char* family : {"gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12"}) {
    if (target.starts_with(family)) device.precisions.push_back(Precision::kBf16);
  }
  for (const char* family : {"gfx90a", "gfx94", "gfx95"}) {
    if (target.starts_with(family)) AddBlockPrecisions(device);
  }
  if (const char* pretended = std::getenv("HSA_OVERRIDE_GFX_VERSION")) {
    device.facts["HSA_OVERRIDE_GFX_VERSION"] = pretended;
  }
}

#else
std::string UuidOf(int, const DeviceProperties& properties) {
  return GpuUuid(properties.uuid.bytes);
}

Backend BackendWithoutDevices() {
  return {"cuda", Concat("libtorch ", TORCH_VERSION, ", CUDA ", CUDART_VERSION / 1000, ".",
                         CUDART_VERSION / 10 % 100)};
}

void AddVendorFacts(const DeviceProperties& properties, EngineDevice& device) {
  device.vendor = "nvidia";
  device.uuid = GpuUuid(properties.uuid.bytes);
  device.facts["architecture"] = Concat("sm_", properties.major, properties.minor);
  if (properties.major < 8) return;
  device.precisions.push_back(Precision::kBf16);
  AddBlockPrecisions(device);
  // With this set to 0, cuBLAS computes in fp32 whatever it is asked.
  const char* const forced = std::getenv("NVIDIA_TF32_OVERRIDE");
  if (forced == nullptr || std::string_view(forced) != "0") {
    device.precisions.push_back(Precision::kTf32);
  }
}

#endif

EngineDevice DeviceOf(int index, const DeviceProperties& properties) {
  EngineDevice device{
      .precisions = {Precision::kFp32, Precision::kFp16},
      .name = properties.name,
      .kind = properties.integrated != 0 ? "integrated-gpu" : "discrete-gpu",
      .pci_address =
          PciAddress(properties.pciDomainID, properties.pciBusID, properties.pciDeviceID, 0),
      .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
      .cache_bytes = properties.l2CacheSize,
      .facts = {{"multiprocessors", std::to_string(properties.multiProcessorCount)}}};
  device.key = UuidOf(index, properties) + "@" + device.pci_address;
  AddVendorFacts(properties, device);
  return device;
}

}  // namespace

Backend DescribeGpus() {
  Backend backend = BackendWithoutDevices();
  int count = 0;
  auto status = RIDGELINE_GPU(GetDeviceCount)(&count);
  for (int index = 0; index < count && status == RIDGELINE_GPU(Success); ++index) {
    DeviceProperties properties{};
    status = RIDGELINE_GPU(GetDeviceProperties)(&properties, index);
    backend.devices.push_back(DeviceOf(index, properties));
  }
  if (status != RIDGELINE_GPU(Success)) backend.devices.clear();
  if (backend.devices.empty())
    backend.problem =
        Concat(backend.name, " finds no GPU: ", RIDGELINE_GPU(GetErrorString)(status));
  return backend;
}

}  // namespace ridgeline
