#include "runner/ggml/ggml_engine.h"

#include <cstdlib>

#include "measure/setup.h"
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
    VulkanDevice& device = Enter(setup);
    const char* const flops = std::getenv(kDeviceFlopsVariable);
    device.set_max_submit_flops(SubmitFlopsFor(flops != nullptr ? std::strtod(flops, nullptr) : 0,
                                               DeviceFor(ListVulkan().backend, setup).vendor));
    return NewGgmlModel(device, weights, setup.formats(), setup.kernels);
  }

  std::optional<int64_t> PeakDeviceMemoryBytes() override { return GgmlBytesHeld(); }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels,
                            std::string_view arithmetic) override {
    const VulkanDevice& device = Enter(setup, arithmetic);
    return arithmetic.empty() ? GgmlProbes(device, setup.precision, levels)
                              : GgmlProbesIn(arithmetic, device);
  }

  std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands) override {
    return NewVulkanMultiplier(PlaceOf(setup), operands);
  }

 private:
  static VulkanPlace PlaceOf(const Setup& setup) {
    const VulkanListing listing = ListVulkan();
    return listing.places.at(DeviceFor(listing.backend, setup).key);
  }

  VulkanDevice& Enter(const Setup& setup, std::string_view arithmetic = "") {
    if (!device_) {
      device_ = std::make_unique<VulkanDevice>(
          PlaceOf(setup),
          VulkanDevice::Options{
              .round_to_fp16 = setup.precision != Precision::kFp32 || !arithmetic.empty(),
              .fuse = setup.kernels == Kernels::kTuned,
              .multiplies_integers = arithmetic == kInt8Arithmetic});
      setup_ = setup;
      arithmetic_ = arithmetic;
    }
    if (setup != setup_ || arithmetic != arithmetic_) {
      throw Error(Fault::kInvalid, "ggml fixes its settings once; start a runner for each setup");
    }
    return *device_;
  }

  Setup setup_;
  std::string arithmetic_;
  std::unique_ptr<VulkanDevice> device_;
};

}  // namespace

std::unique_ptr<Engine> NewGgmlEngine() { return std::make_unique<GgmlEngine>(); }

}  // namespace ridgeline
