#include "runner/torch/torch_engine.h"

#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#include <torch/version.h>

#include <algorithm>

#include "runner/gpt2/error.h"
#include "runner/torch/cpu_probes.h"
#include "runner/torch/torch_model.h"

namespace ridgeline {
namespace {

Backend CpuBackend() {
  const dnnl_version_t& onednn = *dnnl_version();
  Backend backend{
      .name = "cpu",
      .engine_version = Concat("libtorch ", TORCH_VERSION, ", oneDNN ", onednn.major, ".",
                               onednn.minor, ".", onednn.patch, ", ", at::get_cpu_capability()),
      .precisions = {Precision::kFp32}};
  if (CpuMultiplies(at::kBFloat16)) backend.precisions.push_back(Precision::kBf16);
  return backend;
}

// OMP_DYNAMIC or OMP_THREAD_LIMIT could otherwise give a case fewer threads than its row says.
void UseThreads(int wanted) {
  if (wanted < 1) throw Error(Fault::kInvalid, "threads must be at least 1");
  omp_set_dynamic(0);
  at::set_num_threads(wanted);
  int started = 0;
#pragma omp parallel reduction(+ : started)
  ++started;
  if (started != wanted) {
    throw Error(Fault::kUnsupported, "OpenMP started ", started, " of ", wanted,
                " threads; unset OMP_THREAD_LIMIT for the agent, or lower `threads`");
  }
}

// Sets the process up to run `setup`, and returns its type.
at::ScalarType Enter(const Setup& setup) {
  const Backend cpu = CpuBackend();
  if (setup.backend != cpu.name || std::ranges::count(cpu.precisions, setup.precision) == 0) {
    throw Error(Fault::kUnsupported, "this runner has no ", Name(setup.precision),
                " kernels for the back end '", setup.backend, "'");
  }
  UseThreads(setup.threads);
  return setup.precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat;
}

class TorchEngine : public Engine {
 public:
  std::vector<Backend> Backends() override { return {CpuBackend()}; }

  std::unique_ptr<Model> Load(const Weights& weights, const Setup& setup) override {
    const at::ScalarType type = Enter(setup);
    return NewTorchModel(
        weights, setup.kernels == Kernels::kTuned ? TunedCpuOperators(type) : PlainOperators(type));
  }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) override {
    return CpuProbes(Enter(setup), levels);
  }
};

}  // namespace

std::unique_ptr<Engine> NewTorchEngine() { return std::make_unique<TorchEngine>(); }

}  // namespace ridgeline
