#include "runner/ggml/ggml_engine.h"

#include "runner/ggml/ggml_model.h"
#include "runner/ggml/ggml_probes.h"
#include "runner/ggml/vulkan_listing.h"
#include "runner/gpt2/error.h"

namespace ridgeline {
namespace {

class GgmlEngine : public Engine {
 public:
  std::vector<Backend> Backends() override { return {ListVulkan().backend}; }

  std::unique_ptr<Model> Load(const Weights& weights, const Setup& setup) override {
    return NewGgmlModel(Enter(setup), weights, setup.precision, setup.kernels);
  }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) override {
    return GgmlProbes(Enter(setup), setup.precision, levels);
  }

 private:
  VulkanDevice& Enter(const Setup& setup) {
    if (!device_) {
      const VulkanListing listing = ListVulkan();
      device_ = std::make_unique<VulkanDevice>(
          listing.places.at(DeviceFor(listing.backend, setup).key),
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
