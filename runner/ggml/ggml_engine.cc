#include "runner/ggml/ggml_engine.h"

#include "model/error.h"
#include "runner/ggml/ggml_model.h"
#include "runner/ggml/ggml_probes.h"
#include "runner/ggml/vulkan_listing.h"
#include "runner/ggml/vulkan_multiplier.h"

namespace ridgeline {
namespace {

class GgmlEngine : public Engine {
 public:
  std::vector<Backend> Backends() override { return {ListVulkan().backend}; }

  std::unique_ptr<Model> Load(const TensorSource& weights, const Setup& setup) override {
    if (!setup.sparsity.empty())
      throw Error(Fault::kUnsupported,
                  "Vulkan has no sparse products; choose `devices: {backend: [cpu, cuda]}`");
    return NewGgmlModel(Enter(setup), weights, setup.formats(), setup.kernels);
  }

  std::optional<int64_t> PeakDeviceMemoryBytes() override { return GgmlBytesHeld(); }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) override {
    return GgmlProbes(Enter(setup), setup.precision, levels);
  }

  std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands) override {
    return NewVulkanMultiplier(PlaceOf(setup), operands);
  }

 private:
  static VulkanPlace PlaceOf(const Setup& setup) {
    const VulkanListing listing = ListVulkan();
    return listing.places.at(DeviceFor(listing.backend, setup).key);
  }

  VulkanDevice& Enter(const Setup& setup) {
    if (!device_) {
      device_ = std::make_unique<VulkanDevice>(
          PlaceOf(setup),
          VulkanDevice::Options{.round_to_fp16 = setup.precision != Precision::kFp32,
                                .fuse = setup.kernels == Kernels::kTuned});
      setup_ = setup;
    }
    if (setup != setup_) {
      throw Error(Fault::kInvalid, "ggml fixes its settings once; start a runner for each setup");
    }
    return *device_;
  }

  Setup setup_;
  std::unique_ptr<VulkanDevice> device_;
};

}  // namespace

std::unique_ptr<Engine> NewGgmlEngine() { return std::make_unique<GgmlEngine>(); }

}  // namespace ridgeline
