#include "runner/torch/cpu/probes.h"

#include <ATen/ops/mm.h>
#include <omp.h>

#include <algorithm>

#include "runner/sdk/quantizer.h"
#include "runner/torch/cpu/huge_pages.h"
#include "runner/torch/cpu/kernels.h"
#include "runner/torch/cpu/onednn_products.h"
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

// Makes the probes of one ceiling.
class ProductProbes {
 public:
  ProductProbes(std::string ceiling, std::vector<Probe>& probes)
      : ceiling_(std::move(ceiling)), probes_(probes) {}

  // Which shape is fastest depends on the CPU, and so does whose kernel is.
  void AddAllFloats(Precision wanted) {
    // What oneDNN lacks is computed in fp32, so its fp32 kernels show what the CPU could do.
    const Precision in_onednn = OneDnnMultipliesNatively(wanted) ? wanted : Precision::kFp32;
    AddFloats(in_onednn, CpuProducts::kOneDnn, {192, 256, 512});
    AddFloats(in_onednn, CpuProducts::kOneDnn, {384, 768, 768});
    AddFloats(in_onednn, CpuProducts::kOneDnn, {512, 768, 3072});
    AddFloats(in_onednn, CpuProducts::kOneDnn, {1024, 1024, 1024}, /*with_stock=*/true);
    AddFloats(wanted, CpuProducts::kPanels, {132, 384, 1024});
    AddFloats(wanted, CpuProducts::kPanels, {264, 768, 768});
  }

  void AddFloats(Precision precision, CpuProducts products, ProbedProduct product,
                 bool with_stock = false) {
    product = ForAllThreads(product);
    const at::ScalarType type = ActivationType(precision);
    const std::shared_ptr<Operators> tuned = TunedCpuOperators(precision, products);
    const at::Tensor x = RandomMatrix(product.rows, product.in, type);
    const at::Tensor weight = RandomMatrix(product.in, product.out, at::kFloat);
    const at::Tensor into = tuned->Allocate({product.rows, product.out});
    const Linear packed = tuned->PrepareLinear({weight});
    if (products == CpuProducts::kPanels && !packed.packing) return;  // Only oneDNN reads it.
    Add(products == CpuProducts::kOneDnn ? "oneDNN" : "panels", product,
        [=] { tuned->Multiply(x, packed, into); });
    if (!with_stock) return;
    Add("mm", product, [x, weight = weight.to(type), into] {
      at::Tensor out = into;
      at::mm_out(out, x, weight);
    });
  }

  // Where 8-bit products overflow, 4-bit weights are faster, and have a ceiling of their own.
  void AddIntegers(Precision precision, ProbedProduct product) {
    product = ForAllThreads(product);
    if (auto run = OneDnnIntegerProduct(product.rows, product.in, product.out))
      Add("oneDNN int8", product, std::move(run));
    const Precision narrowest = precision == Precision::kQ8_0 ? precision : Precision::kQ4_0;
    const auto weights =
        InPrecision(SeededTensors({1, product.in, 1, 1, product.out, 1, 1}, 0), narrowest);
    const std::shared_ptr<Operators> tuned = TunedCpuOperators(narrowest);
    const Linear packed = tuned->PrepareLinear(
        {.encoded = {weights->Read({Part::kUp}, 0, product.out)}, .in = product.in});
    const at::Tensor x = RandomMatrix(product.rows, product.in, at::kFloat);
    const at::Tensor into = tuned->Allocate({product.rows, product.out});
    Add(Concat("panels ", Name(narrowest)), product, [=] { tuned->Multiply(x, packed, into); });
  }

 private:
  static ProbedProduct ForAllThreads(ProbedProduct product) {
    product.rows *= std::max(1, omp_get_max_threads() / 2);
    return product;
  }

  void Add(const std::string& kernel, const ProbedProduct& product, std::function<void()> run) {
    probes_.push_back({ceiling_,
                       Concat(kernel, " ", product.rows, "x", product.in, "x", product.out),
                       2.0 * product.rows * product.in * product.out, std::move(run)});
  }

  std::string ceiling_;
  std::vector<Probe>& probes_;
};

void AddProductProbes(Precision precision, std::vector<Probe>& probes) {
  constexpr ProbedProduct kTypical = {256, 1024, 1024};
  ProductProbes own(kCompute, probes);
  if (RecipeOf(precision)) {
    own.AddIntegers(precision, kTypical);
    own.AddIntegers(precision, {512, 768, 3072});
    ProductProbes floats(kFloatCompute, probes);
    floats.AddFloats(Precision::kFp32, CpuProducts::kOneDnn, {384, 768, 768});
    floats.AddFloats(Precision::kFp32, CpuProducts::kPanels, {132, 384, 1024});
  } else {
    own.AddAllFloats(precision);
  }

  // What other arithmetic would buy.
  const auto in = [&](Precision other) {
    return ProductProbes(Concat(kComputeIn, Name(other)), probes);
  };
  if (precision != Precision::kBf16 && OneDnnMultipliesNatively(Precision::kBf16))
    in(Precision::kBf16).AddFloats(Precision::kBf16, CpuProducts::kOneDnn, kTypical);
  if (cpu::HasAvx2() && (!RecipeOf(precision) || precision == Precision::kQ8_0))
    in(Precision::kQ4_0).AddIntegers(Precision::kQ4_0, kTypical);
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
