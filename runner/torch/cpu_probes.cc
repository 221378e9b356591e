#include "runner/torch/cpu_probes.h"

#include <ATen/ops/mm.h>
#include <omp.h>

#include <algorithm>
#include <array>

#include "runner/torch/cpu_kernels.h"
#include "runner/torch/huge_pages.h"
#include "runner/torch/operators.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

struct Product {
  int64_t rows;
  int64_t in;
  int64_t out;
};

// Random operands, because a CPU that multiplies zeros draws less power and may clock higher.
at::Tensor RandomMatrix(int64_t rows, int64_t columns, at::ScalarType type) {
  return AllocateResident({rows, columns}, type).uniform_(-1, 1);
}

// Which shape is fastest depends on the CPU, and the engine's stock BLAS can beat oneDNN.
void AddProductProbes(at::ScalarType type, std::vector<Probe>& probes) {
  const std::shared_ptr<Operators> tuned = TunedCpuOperators(type);
  const int64_t scale = std::max(1, omp_get_max_threads() / 2);
  constexpr std::array<Product, 4> kProducts = {
      {{192, 256, 512}, {384, 768, 768}, {512, 768, 3072}, {1024, 1024, 1024}}};
  for (const Product& product : kProducts) {
    const int64_t rows = product.rows * scale;
    const std::string shape = Concat(" ", rows, "x", product.in, "x", product.out);
    const double flops = 2.0 * rows * product.in * product.out;
    const at::Tensor x = RandomMatrix(rows, product.in, type);
    const at::Tensor weight = RandomMatrix(product.in, product.out, at::kFloat);
    const at::Tensor into = tuned->Allocate({rows, product.out});
    const Linear packed = tuned->PrepareLinear(weight, {});
    probes.push_back({kCompute, "oneDNN" + shape, flops,
                      [=] { tuned->Multiply(x, packed, Epilogue::kNone, into); }});
    if (&product != &kProducts.back()) continue;
    probes.push_back({kCompute, "mm" + shape, flops, [x, weight = weight.to(type), into] {
                        at::Tensor out = into;
                        at::mm_out(out, x, weight);
                      }});
  }
}

// The cheapest launch that either set of kernels has, on one number.
void AddLaunchProbes(at::ScalarType type, std::vector<Probe>& probes) {
  constexpr int kLaunches = 1000;
  const std::shared_ptr<Operators> tuned = TunedCpuOperators(type);
  const at::Tensor x = tuned->Allocate({1, 1});
  const at::Tensor into = tuned->Allocate({1, 1});
  const Linear packed = tuned->PrepareLinear(RandomMatrix(1, 1, at::kFloat), {});
  probes.push_back({kLaunch, "oneDNN 1x1x1", kLaunches, [=] {
                      for (int i = 0; i < kLaunches; ++i) {
                        tuned->Multiply(x, packed, Epilogue::kNone, into);
                      }
                    }});
  probes.push_back({kLaunch, "add 1", kLaunches, [=] {
                      for (int i = 0; i < kLaunches; ++i) into.add_(x);
                    }});
}

// Prefetchers reach main memory's bandwidth only with several streams on some CPUs.
void AddReadProbes(const MemoryLevel& level, std::vector<Probe>& probes) {
  const int64_t step = cpu::kReadGranule * omp_get_max_threads();
  const int64_t bytes = std::max<int64_t>(level.probe_bytes / step, 1) * step;
  const at::Tensor buffer = AllocateResident({bytes}, at::kByte).fill_(1);
  // Enough passes over a small buffer that starting the threads does not count.
  const int64_t repeats = std::max<int64_t>(omp_get_max_threads() * (32 << 20) / bytes, 1);
  for (const int64_t streams : level.capacity_bytes > 0 ? std::vector{1} : std::vector{1, 4, 8}) {
    probes.push_back({level.name,
                      Concat("read ", bytes, " bytes in ", streams, " streams a thread"),
                      static_cast<double>(bytes * repeats),
                      [=] { cpu::Read(buffer.data_ptr(), bytes, streams, repeats); }});
  }
}

}  // namespace

std::vector<Probe> CpuProbes(c10::ScalarType type, std::span<const MemoryLevel> levels) {
  std::vector<Probe> probes;
  CallTorch([&] {
    AddProductProbes(type, probes);
    AddLaunchProbes(type, probes);
    for (const MemoryLevel& level : levels) AddReadProbes(level, probes);
  });
  for (Probe& probe : probes) probe.run = [run = std::move(probe.run)] { CallTorch(run); };
  return probes;
}

}  // namespace ridgeline
