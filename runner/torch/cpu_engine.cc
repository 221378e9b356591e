#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <torch/version.h>

#ifdef RIDGELINE_ONEDNN
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#endif

#include "measure/quantization.h"
#include "model/error.h"
#include "runner/torch/aten_probes.h"
#include "runner/torch/cpu/integer_products.h"
#include "runner/torch/cpu/multiplier.h"
#include "runner/torch/cpu/probes.h"
#include "runner/torch/cpu/tuned_operators.h"
#include "runner/torch/sparse_matrices.h"
#include "runner/torch/torch_engine.h"
#include "runner/torch/torch_model.h"
#include "runner/torch/torch_trainer.h"

namespace ridgeline {
namespace {

#ifdef RIDGELINE_ONEDNN

std::string KernelsVersion() {
  const dnnl_version_t& onednn = *dnnl_version();
  return Concat("oneDNN ", onednn.major, ".", onednn.minor, ".", onednn.patch);
}

EngineDevice Cpu() {
  return {.precisions = TunedCpuPrecisions(),
          .kind = "cpu",
          .facts = {{kQuantizationFact, QuantizationText(Precision::kFp32)},
                    {kBlockProductsFact,
                     Concat("activations=int8 dot=", cpu::FastestIntegerKernels().name)}}};
}

bool HasStockKernels(Precision precision) { return OneDnnMultiplies(precision); }

int StartThreads() {
  omp_set_dynamic(0);
  int started = 0;
#pragma omp parallel reduction(+ : started)
  ++started;
  return started;
}

std::unique_ptr<Operators> TunedOperators(const Setup& setup) {
  return TunedCpuOperators(setup.formats());
}

std::vector<Probe> ProbesFor(Precision precision, std::span<const MemoryLevel> levels) {
  return CpuProbes(precision, levels);
}

#else

std::string KernelsVersion() { return "ATen kernels only"; }
EngineDevice Cpu() { return {.precisions = {Precision::kFp32}, .kind = "cpu"}; }
bool HasStockKernels(Precision) { return true; }
int StartThreads() { return at::get_num_threads(); }

std::unique_ptr<Operators> TunedOperators(const Setup& setup) {
  RequireOwnKvType(setup);
  return FusedOperators(ActivationType(setup.precision));
}

std::vector<Probe> ProbesFor(Precision precision, std::span<const MemoryLevel> levels) {
  return AtenProbes(ActivationType(precision), HostProcessor(), levels);
}

#endif

Backend CpuBackend() {
  return {
      "cpu",
      Concat("libtorch ", TORCH_VERSION, ", ", KernelsVersion(), ", ", at::get_cpu_capability()),
      {Cpu()}};
}

// OMP_DYNAMIC or OMP_THREAD_LIMIT could otherwise give a case fewer threads than its row says.
void UseThreads(int wanted) {
  if (wanted < 1) throw Error(Fault::kInvalid, "threads must be at least 1");
  at::set_num_threads(wanted);
  if (const int started = StartThreads(); started != wanted) {
    throw Error(Fault::kUnsupported, "OpenMP started ", started, " of ", wanted,
                " threads; unset OMP_THREAD_LIMIT for the agent, or lower `threads`");
  }
}

// Sets the process up to run `setup`.
void Enter(const Setup& setup) {
  DeviceFor(CpuBackend(), setup);
  UseThreads(setup.threads);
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

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) override {
    Enter(setup);
    std::vector<Probe> probes = ProbesFor(setup.precision, levels);
    for (Probe& probe : probes) {
      // They may outlast the entering of another set-up.
      probe.run = [run = std::move(probe.run), threads = setup.threads] {
        if (at::get_num_threads() != threads) UseThreads(threads);
        run();
      };
    }
    return probes;
  }

#ifdef RIDGELINE_ONEDNN
  std::unique_ptr<Multiplier> NewMultiplier(const Setup& setup, const Operands& operands) override {
    Enter(setup);
    return NewCpuMultiplier(operands);
  }
#endif
};

}  // namespace

std::unique_ptr<Engine> NewCpuEngine() { return std::make_unique<CpuEngine>(); }

}  // namespace ridgeline
