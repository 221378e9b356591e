// The only source that needs a GPU toolkit. ROCm's libtorch keeps CUDA's names, in other headers.

#include <ATen/DeviceAccelerator.h>

#ifdef RIDGELINE_ROCM
#include <ATen/hip/HIPGraph.h>
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#define RIDGELINE_GPU(name) hip##name
using DeviceProperties = hipDeviceProp_t;
#else
#include <ATen/cuda/CUDAGraph.h>
#include <cuda_runtime_api.h>
#define RIDGELINE_GPU(name) cuda##name
using DeviceProperties = cudaDeviceProp;
#endif

#include <torch/version.h>

#include <cstdlib>
#include <list>

#include "measure/device_names.h"
#include "model/error.h"
#include "runner/torch/gpu_driver.h"

namespace ridgeline {
namespace {

#ifdef RIDGELINE_ROCM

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
  if (const char* pretended = std::getenv("HSA_OVERRIDE_GFX_VERSION")) {
    device.facts["HSA_OVERRIDE_GFX_VERSION"] = pretended;
  }
}

#else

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
  // With this set to 0, cuBLAS computes in fp32 whatever it is asked.
  const char* const forced = std::getenv("NVIDIA_TF32_OVERRIDE");
  if (forced == nullptr || std::string_view(forced) != "0") {
    device.precisions.push_back(Precision::kTf32);
  }
}

#endif

EngineDevice DeviceOf(const DeviceProperties& properties) {
  EngineDevice device{
      .precisions = {Precision::kFp32, Precision::kFp16},
      .name = properties.name,
      .kind = properties.integrated != 0 ? "integrated-gpu" : "discrete-gpu",
      .pci_address =
          PciAddress(properties.pciDomainID, properties.pciBusID, properties.pciDeviceID, 0),
      .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
      .cache_bytes = properties.l2CacheSize,
      .facts = {{"multiprocessors", std::to_string(properties.multiProcessorCount)}}};
  device.key = GpuUuid(properties.uuid.bytes) + "@" + device.pci_address;
  AddVendorFacts(properties, device);
  return device;
}

class GraphRecorder : public Recorder {
 public:
  std::function<void()> Record(const std::function<void()>& work) override {
    work();  // Libraries allocate and load kernels on first use, which a capture forbids.
    auto graph = std::make_unique<at::cuda::CUDAGraph>();
    if (graphs_.empty()) {
      // The capture has a pool of its own, so what that run left cached would count twice.
      at::accelerator::emptyCache();
      graph->capture_begin();
    } else {
      graph->capture_begin(graphs_.front()->pool());
    }
    try {
      work();
    } catch (...) {
      graph->capture_end();  // Or every later case would find the stream still capturing.
      throw;
    }
    graph->capture_end();
    graphs_.push_back(std::move(graph));
    return [graph = graphs_.back().get()] { graph->replay(); };
  }

 private:
  std::list<std::unique_ptr<at::cuda::CUDAGraph>> graphs_;
};

class Driver : public GpuDriver {
 public:
  Backend Describe() override {
    Backend backend = BackendWithoutDevices();
    int count = 0;
    auto status = RIDGELINE_GPU(GetDeviceCount)(&count);
    for (int index = 0; index < count && status == RIDGELINE_GPU(Success); ++index) {
      DeviceProperties properties{};
      status = RIDGELINE_GPU(GetDeviceProperties)(&properties, index);
      backend.devices.push_back(DeviceOf(properties));
    }
    if (status != RIDGELINE_GPU(Success)) backend.devices.clear();
    if (backend.devices.empty()) {
      backend.problem =
          Concat(backend.name, " finds no GPU: ", RIDGELINE_GPU(GetErrorString)(status));
    }
    return backend;
  }

  std::unique_ptr<Recorder> NewRecorder() override { return std::make_unique<GraphRecorder>(); }
};

}  // namespace

GpuDriver& CudaDriver() {
  static Driver driver;
  return driver;
}

}  // namespace ridgeline
