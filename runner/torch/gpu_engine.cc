#include <ATen/Context.h>

#include "measure/sparsity.h"
#include "runner/torch/aten_probes.h"
#include "runner/torch/gpu_driver.h"
#include "runner/torch/packed_integers.h"
#include "runner/torch/sparse_matrices.h"
#include "runner/torch/torch_engine.h"
#include "runner/torch/torch_errors.h"
#include "runner/torch/torch_model.h"
#include "runner/torch/torch_trainer.h"

namespace ridgeline {
namespace {

// 0 on ROCm, whose attention gives the sums that join the parts in a base that varies by version.
int64_t MultiprocessorsToFill(const Backend& backend, const Setup& setup) {
  return backend.name == "cuda" ? std::stoll(DeviceFor(backend, setup).facts.at("multiprocessors"))
                                : 0;
}

void ChoosePrecision(Precision precision) {
  const bool tf32 = precision == Precision::kTf32;
  at::Context& context = at::globalContext();
  context.setAllowTF32CuBLAS(tf32);
  context.setAllowTF32CuDNN(tf32);
  context.setAllowFP16AccumulationCuBLAS(false);
  if (context.allowTF32CuBLAS() != tf32) {
    throw Error(Fault::kUnsupported, "libtorch will not compute in ", Name(precision),
                "; unset TORCH_ALLOW_TF32_CUBLAS_OVERRIDE for the agent");
  }
  // cuDNN's attention plans anew for every length of the cache, which far outlasts a run.
  context.setSDPUseCuDNN(false);
}

class GpuEngine : public Engine {
 public:
  explicit GpuEngine(const GpuDriver& driver) : driver_(driver) {}

  std::vector<Backend> Backends() override { return {driver_.describe()}; }

  std::unique_ptr<Model> Load(const TensorSource& weights, const Setup& setup) override {
    const at::TensorOptions options = Enter(setup);
    const bool in_blocks = RecipeOf(setup.precision).has_value();
    const Packer packer =
        in_blocks ? IntegerPacker(options.device()) : SparsePacker(setup.sparsity, options);
    if (setup.kernels == Kernels::kPlain) {
      RequireOwnKvType(setup);
      if (in_blocks)
        throw Error(Fault::kUnsupported, "libtorch has no stock ", Name(setup.precision),
                    " kernels; use `kernels: tuned`");
      return NewTorchModel(weights, PlainOperators(options),
                           {.processor = &*gpu_, .packer = packer});
    }
    const at::ScalarType cache_type = CacheTypeOf(setup.formats().kv_type);
    if (cache_type == at::kByte)
      throw Error(Fault::kUnsupported, setup.backend, " has no q8_0 KV cache; use fp16");
    // The epilogue may use the hardware's 11-bit tanh, which is no fp32.
    const Fusions fusions{.gelu = setup.precision != Precision::kFp32, .cache_type = cache_type};
    // libtorch plans each 2:4 product anew on the host, which only a replay leaves out.
    return NewTorchModel(weights, FusedOperators(options, fusions),
                         {.processor = &*gpu_,
                          .replays = setup.sparsity.empty() || setup.sparsity == kTwoOfFour,
                          .packer = packer,
                          .multiprocessors = MultiprocessorsToFill(driver_.describe(), setup)});
  }

  std::unique_ptr<Trainer> NewTrainer(const TensorSource& weights, const Setup& setup) override {
    const at::Device device = Enter(setup).device();
    return NewTorchTrainer(weights, setup, device, *gpu_);
  }

  void ResetPeakDeviceMemory() override {
    CallTorch([&] { gpu().ResetPeakMemory(); });
  }
  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    return CallTorch([&] { return gpu().PeakMemoryBytes(); });
  }

  std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands) override {
    if (driver_.new_multiplier == nullptr) return Engine::NewMultiplier(setup, operands);
    return driver_.new_multiplier(Enter(setup).device(), operands);
  }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels,
                            std::string_view arithmetic) override {
    if (arithmetic.empty()) {
      const at::TensorOptions options = Enter(setup);
      return AtenProbes(options, *gpu_, levels);
    }
    const Backend backend = driver_.describe();
    Setup probed = setup;
    probed.precision = arithmetic == kTf32Arithmetic ? Precision::kTf32 : Precision::kFp16;
    const bool sums_narrowly = arithmetic == kFp16SumsArithmetic;
    if (std::ranges::count(DeviceFor(backend, setup).precisions, probed.precision) == 0 ||
        (sums_narrowly && backend.name != "cuda"))
      return {};
    const at::TensorOptions options = Enter(probed);
    at::globalContext().setAllowFP16AccumulationCuBLAS(sums_narrowly);
    return AtenProductProbes(arithmetic == kInt8Arithmetic ? options.dtype(at::kChar) : options,
                             *gpu_, Concat(kComputeIn, arithmetic));
  }

  bool HasGraphs() const override { return true; }

 private:
  Gpu& gpu() const {
    if (!gpu_) throw Error(Fault::kInvalid, "no model is loaded");
    return *gpu_;
  }

  // Sets the process up to run `setup`.
  at::TensorOptions Enter(const Setup& setup) {
    const Backend backend = driver_.describe();
    const std::string key = DeviceFor(backend, setup).key;
    const auto found = std::ranges::find(backend.devices, key, &EngineDevice::key);
    if (gpu_ && key != key_) {
      throw Error(Fault::kInvalid, "a runner keeps to the first device that it used");
    }
    CallTorch([&] {
      if (!gpu_) gpu_ = driver_.open(static_cast<int>(found - backend.devices.begin()));
      key_ = key;
      ChoosePrecision(setup.precision);
    });
    return at::TensorOptions(gpu_->device())
        .dtype(RecipeOf(setup.precision) ? at::kBFloat16 : ActivationType(setup.precision));
  }

  GpuDriver driver_;
  std::unique_ptr<Gpu> gpu_;
  std::string key_;
};

}  // namespace

std::unique_ptr<Engine> NewGpuEngine(const GpuDriver& driver) {
  return std::make_unique<GpuEngine>(driver);
}

}  // namespace ridgeline
