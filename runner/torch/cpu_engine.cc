#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <torch/version.h>

#ifdef RIDGELINE_ONEDNN
#endif

#include "measure/quantization.h"
#include "model/error.h"
#include "runner/cpu/integer_products.h"
#include "runner/cpu/multiplier.h"
#include "runner/torch/aten_probes.h"
#include "runner/torch/cpu/tuned_operators.h"
#include "runner/torch/sparse_matrices.h"
#include "runner/torch/torch_engine.h"
#include "runner/torch/torch_errors.h"
#include "runner/torch/torch_model.h"
#include "runner/torch/torch_trainer.h"

namespace ridgeline {
namespace {

#ifdef RIDGELINE_ONEDNN

std::string KernelsVersion() { return cpu::OneDnnVersion(); }

EngineDevice Cpu() {
  return {.precisions = cpu::Precisions(),
          .kind = "cpu",
          .facts = {{kQuantizationFact, QuantizationText(Precision::kFp32)},
                    {kBlockProductsFact,
                     Concat("activations=int8 dot=", cpu::FastestIntegerKernels().name)}}};
}

bool HasStockKernels(Precision precision) { return cpu::OneDnnMultiplies(precision); }

std::unique_ptr<Operators> TunedOperators(const Setup& setup) {
  return TunedCpuOperators(setup.formats());
}

#else

std::string KernelsVersion() { return "ATen kernels only"; }
EngineDevice Cpu() { return {.precisions = {Precision::kFp32}, .kind = "cpu"}; }
bool HasStockKernels(Precision) { return true; }
std::unique_ptr<Operators> TunedOperators(const Setup& setup) {
  RequireOwnKvType(setup);
  return FusedOperators(ActivationType(setup.precision));
}

#endif

Backend CpuBackend() {
  return {
      "cpu",
      Concat("libtorch ", TORCH_VERSION, ", ", KernelsVersion(), ", ", at::get_cpu_capability()),
      {Cpu()}};
}

// Sets the process up to run `setup`.
void Enter(const Setup& setup) {
  DeviceFor(CpuBackend(), setup);
#ifdef RIDGELINE_ONEDNN
  cpu::UseThreads(setup.threads);
#endif
  CallTorch([&] { at::set_num_threads(setup.threads); });
}

class CpuEngine : public Engine {
 public:
  std::vector<Backend> Backends() override { return {CpuBackend()}; }

  std::unique_ptr<Model> Load(const TensorSource& weights, const Setup& setup) override {
    Enter(setup);
    const TorchOptions options{.packer =
                                   SparsePacker(setup.sparsity, ActivationType(setup.precision))};
    if (setup.kernels == Kernels::kTuned)
      return NewTorchModel(weights, TunedOperators(setup), options);
    RequireOwnKvType(setup);
    if (!HasStockKernels(setup.precision)) {
      throw Error(Fault::kUnsupported, "libtorch has no stock ", Name(setup.precision),
                  " kernels for this CPU; use `kernels: tuned`");
    }
    return NewTorchModel(weights, PlainOperators(ActivationType(setup.precision)), options);
  }

  std::unique_ptr<Trainer> NewTrainer(const TensorSource& weights, const Setup& setup) override {
    Enter(setup);
    if (!HasStockKernels(setup.precision))
      throw Error(Fault::kUnsupported, "libtorch has no stock ", Name(setup.precision),
                  " kernels for this CPU to train with");
    return NewTorchTrainer(weights, setup, at::kCPU, HostProcessor());
  }

#ifdef RIDGELINE_ONEDNN
  std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands) override {
    Enter(setup);
    return NewCpuMultiplier(operands);
  }
#else
  // `probe` needs oneDNN too, so a build without that has its own.
  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels,
                            std::string_view) override {
    Enter(setup);
    std::vector<Probe> probes =
        AtenProbes(ActivationType(setup.precision), HostProcessor(), levels);
    for (Probe& probe : probes) {
      // They may outlast the entering of another set-up.
      probe.run = [run = std::move(probe.run), setup] {
        if (at::get_num_threads() != setup.threads) Enter(setup);
        run();
      };
    }
    return probes;
  }
#endif
};

}  // namespace

std::unique_ptr<Engine> NewCpuEngine() { return std::make_unique<CpuEngine>(); }

}  // namespace ridgeline
