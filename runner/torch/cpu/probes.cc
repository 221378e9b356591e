#include "runner/torch/cpu/probes.h"

#include <ATen/ops/mm.h>
#include <omp.h>

#include <algorithm>

#include "runner/torch/cpu/huge_pages.h"
#include "runner/torch/cpu/kernels.h"
#include "runner/torch/cpu/tuned_operators.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

struct ProbedProduct {
  int64_t rows;
  int64_t in;
  int64_t out;
};

// Random operands, because a CPU that multiplies zeros draws less power and may clock higher.
at::Tensor RandomMatrix(int64_t rows, int64_t columns, at::ScalarType type) {
  return AllocateResident({rows, columns}, type).uniform_(-1, 1);
}

// Which shape is fastest depends on the CPU, and so does whose kernel is.
void AddProductProbes(Precision wanted, std::vector<Probe>& probes) {
  // What oneDNN lacks is computed in fp32, so its fp32 kernels show what the CPU could do.
  const Precision in_onednn = OneDnnMultipliesNatively(wanted) ? wanted : Precision::kFp32;
  const int64_t scale = std::max(1, omp_get_max_threads() / 2);
  const auto add = [&](CpuProducts products, const ProbedProduct& product,
                       bool with_stock = false) {
    const Precision precision = products == CpuProducts::kOneDnn ? in_onednn : wanted;
    const at::ScalarType type = ActivationType(precision);
    const std::shared_ptr<Operators> tuned = TunedCpuOperators(precision, products);
    const int64_t rows = product.rows * scale;
    const std::string shape = Concat(" ", rows, "x", product.in, "x", product.out);
    const double flops = 2.0 * rows * product.in * product.out;
    const at::Tensor x = RandomMatrix(rows, product.in, type);
    const at::Tensor weight = RandomMatrix(product.in, product.out, at::kFloat);
    const at::Tensor into = tuned->Allocate({rows, product.out});
    const Linear packed = tuned->PrepareLinear({weight});
    if (products == CpuProducts::kPanels && !packed.packing) return;  // Only oneDNN reads it.
    probes.push_back({kCompute, (products == CpuProducts::kOneDnn ? "oneDNN" : "panels") + shape,
                      flops, [=] { tuned->Multiply(x, packed, into); }});
    if (!with_stock) return;
    probes.push_back({kCompute, "mm" + shape, flops, [x, weight = weight.to(type), into] {
                        at::Tensor out = into;
                        at::mm_out(out, x, weight);
                      }});
  };
  add(CpuProducts::kOneDnn, {192, 256, 512});
  add(CpuProducts::kOneDnn, {384, 768, 768});
  add(CpuProducts::kOneDnn, {512, 768, 3072});
  add(CpuProducts::kOneDnn, {1024, 1024, 1024}, /*with_stock=*/true);
  add(CpuProducts::kPanels, {132, 384, 1024});
  add(CpuProducts::kPanels, {264, 768, 768});
}

// The cheapest launch that either set of kernels has, on one number.
void AddLaunchProbes(Precision precision, std::vector<Probe>& probes) {
  constexpr int kLaunches = 1000;
  const std::shared_ptr<Operators> tuned = TunedCpuOperators(precision);
  const at::Tensor x = tuned->Allocate({1, 1});
  const at::Tensor into = tuned->Allocate({1, 1});
  const Linear packed = tuned->PrepareLinear({RandomMatrix(1, 1, at::kFloat)});
  probes.push_back({kLaunch, "product 1x1x1", kLaunches, [=] {
                      for (int i = 0; i < kLaunches; ++i) {
                        tuned->Multiply(x, packed, into);
                      }
                    }});
  probes.push_back({kLaunch, "add 1", kLaunches, [=] {
                      for (int i = 0; i < kLaunches; ++i) into.add_(x);
                    }});
}

// Prefetchers reach an outer level's bandwidth only with several streams, or with hints, on some
// CPUs.
void AddReadProbes(const MemoryLevel& level, std::vector<Probe>& probes) {
  const int64_t step = cpu::kReadGranule * omp_get_max_threads();
  const int64_t bytes = std::max<int64_t>(level.probe_bytes / step, 1) * step;
  const at::Tensor buffer = AllocateResident({bytes}, at::kByte).fill_(1);
  // Enough passes over a small buffer that starting the threads does not count.
  const int64_t repeats = std::max<int64_t>(omp_get_max_threads() * (int64_t{32} << 20) / bytes, 1);
  const auto add = [&](int64_t streams, bool prefetches) {
    const cpu::Reading reading{buffer.data_ptr(), bytes, streams, repeats, prefetches};
    probes.push_back({level.name,
                      Concat("read ", bytes, " bytes in ", streams, " streams a thread",
                             prefetches ? ", prefetched" : ""),
                      static_cast<double>(bytes * repeats),
                      [buffer, reading] { cpu::Read(reading); }});
  };
  add(1, false);
  add(4, false);
  add(8, false);
  add(1, true);
  add(4, true);
}

}  // namespace

std::vector<Probe> CpuProbes(Precision precision, std::span<const MemoryLevel> levels) {
  std::vector<Probe> probes;
  CallTorch([&] {
    AddProductProbes(precision, probes);
    AddLaunchProbes(precision, probes);
    for (const MemoryLevel& level : levels) AddReadProbes(level, probes);
  });
  for (Probe& probe : probes) probe.run = [run = std::move(probe.run)] { CallTorch(run); };
  return probes;
}

}  // namespace ridgeline
