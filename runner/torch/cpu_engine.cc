#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <torch/version.h>

#ifdef RIDGELINE_ONEDNN
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>
#endif

#include "runner/gpt2/error.h"
#include "runner/torch/aten_probes.h"
#include "runner/torch/cpu_probes.h"
#include "runner/torch/torch_engine.h"
#include "runner/torch/torch_model.h"

namespace ridgeline {
namespace {

#ifdef RIDGELINE_ONEDNN

std::string KernelsVersion() {
  const dnnl_version_t& onednn = *dnnl_version();
  return Concat("oneDNN ", onednn.major, ".", onednn.minor, ".", onednn.patch);
}

bool HasBf16() { return CpuMultiplies(at::kBFloat16); }

int StartThreads() {
  omp_set_dynamic(0);
  int started = 0;
#pragma omp parallel reduction(+ : started)
  ++started;
  return started;
}

std::unique_ptr<Operators> TunedOperators(at::ScalarType type) { return TunedCpuOperators(type); }

std::vector<Probe> ProbesFor(at::ScalarType type, std::span<const MemoryLevel> levels) {
  return CpuProbes(type, levels);
}

#else

std::string KernelsVersion() { return "ATen kernels only"; }
bool HasBf16() { return false; }
int StartThreads() { return at::get_num_threads(); }

std::unique_ptr<Operators> TunedOperators(at::ScalarType type) {
  return FusedOperators(type, /*fuse_gelu=*/false);
}

std::vector<Probe> ProbesFor(at::ScalarType type, std::span<const MemoryLevel> levels) {
  return AtenProbes(type, HostProcessor(), levels);
}

#endif

Backend CpuBackend() {
  EngineDevice cpu{.precisions = {Precision::kFp32}, .kind = "cpu"};
  if (HasBf16()) cpu.precisions.push_back(Precision::kBf16);
  return {
      "cpu",
      Concat("libtorch ", TORCH_VERSION, ", ", KernelsVersion(), ", ", at::get_cpu_capability()),
      {cpu}};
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

// Sets the process up to run `setup`, and returns its type.
at::ScalarType Enter(const Setup& setup) {
  DeviceFor(CpuBackend(), setup);
  UseThreads(setup.threads);
  return setup.precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat;
}

class CpuEngine : public Engine {
 public:
  std::vector<Backend> Backends() override { return {CpuBackend()}; }

  std::unique_ptr<Model> Load(const Weights& weights, const Setup& setup) override {
    const at::ScalarType type = Enter(setup);
    return NewTorchModel(
        weights, setup.kernels == Kernels::kTuned ? TunedOperators(type) : PlainOperators(type));
  }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels) override {
    return ProbesFor(Enter(setup), levels);
  }
};

}  // namespace

std::unique_ptr<Engine> NewCpuEngine() { return std::make_unique<CpuEngine>(); }

}  // namespace ridgeline
