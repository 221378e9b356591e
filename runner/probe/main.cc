// The program `probe`: an engine that has the CPU's probes, and runs no model.
#include <omp.h>

#include <cstring>

#include "model/error.h"
#include "runner/cpu/kernels.h"
#include "runner/cpu/processor.h"
#include "runner/probe/products.h"
#include "runner/sdk/runner.h"

namespace ridgeline {
namespace {

using enum Precision;

// Makes the probes of one ceiling.
struct ProductProbes {
  void Add(const std::string& kernel, RepeatedProduct (*make)(Precision, const ProductSize&),
           Precision precision, ProductSize size) const {
    size.rows *= std::max(1, omp_get_max_threads() / 2);
    probes.push_back({ceiling, Concat(kernel, " ", size.rows, "x", size.in, "x", size.out),
                      2.0 * size.rows * size.in * size.out, make(precision, size)});
  }

  // Which shape is fastest depends on the CPU, and so does whose kernel is.
  void AddFloats(Precision wanted) const {
    // What oneDNN lacks is computed in fp32, so its fp32 kernels show what the CPU could do.
    const bool is_native = cpu::OneDnnMultipliesNatively(wanted);
    for (const ProductSize& size :
         {ProductSize{192, 256, 512}, {384, 768, 768}, {512, 768, 3072}, {1024, 1024, 1024}})
      Add("oneDNN", OneDnnProduct, is_native ? wanted : kFp32, size);
    for (const ProductSize& size : {ProductSize{132, 384, 1024}, {264, 768, 768}})
      Add("panels", PanelProduct, wanted, size);
  }

  // Before VNNI, products of 8-bit numbers can overflow. 4-bit weights are then faster, and have a
  // ceiling of their own.
  void AddIntegers(Precision precision, const ProductSize& size) const {
    if (cpu::OneDnnHas(dnnl::cpu_isa::avx512_core_vnni) || cpu::OneDnnHas(dnnl::cpu_isa::avx2_vnni))
      Add("oneDNN int8", OneDnnProduct, kInt8, size);
    const Precision narrowest = precision == kQ8_0 ? kQ8_0 : kQ4_0;
    Add(Concat("panels ", Name(narrowest)), PanelProduct, narrowest, size);
  }

  std::string ceiling;
  std::vector<Probe>& probes;
};

void AddProductProbes(Precision precision, std::vector<Probe>& probes) {
  constexpr ProductSize kTypical = {256, 1024, 1024};
  const ProductProbes own{kCompute, probes};
  if (RecipeOf(precision)) {
    own.AddIntegers(precision, kTypical);
    own.AddIntegers(precision, {512, 768, 3072});
    const ProductProbes floats{kFloatCompute, probes};
    floats.Add("oneDNN", OneDnnProduct, kFp32, {384, 768, 768});
    floats.Add("panels", PanelProduct, kFp32, {132, 384, 1024});
  } else {
    own.AddFloats(precision);
  }
  // What other arithmetic would buy.
  const auto in = [&](Precision other) {
    return ProductProbes{Concat(kComputeIn, Name(other)), probes};
  };
  if (precision != kBf16 && cpu::OneDnnMultipliesNatively(kBf16))
    in(kBf16).Add("oneDNN", OneDnnProduct, kBf16, kTypical);
  if (cpu::HasAvx2() && (!RecipeOf(precision) || precision == kQ8_0))
    in(kQ4_0).AddIntegers(kQ4_0, kTypical);
}

// The cheapest launch that the kernels have, on one number.
Probe LaunchProbe() {
  constexpr int kLaunches = 1000;
  return {kLaunch, "product 1x1x1", kLaunches, [product = PanelProduct(kFp32, {1, 1, 1})] {
            for (int i = 0; i < kLaunches; ++i) product();
          }};
}

// On some CPUs, an outer level gives its bandwidth only to several streams, or with hints.
void AddReadProbes(const MemoryLevel& level, std::vector<Probe>& probes) {
  const int64_t step = cpu::kReadGranule * omp_get_max_threads();
  const int64_t bytes = std::max<int64_t>(level.probe_bytes / step, 1) * step;
  const std::shared_ptr<char> buffer = cpu::AllocatePages(bytes);
  std::memset(buffer.get(), 1, bytes);
  // Enough passes over a small buffer that starting the threads does not count.
  const int64_t repeats = std::max<int64_t>(omp_get_max_threads() * (int64_t{32} << 20) / bytes, 1);
  for (const auto& [streams, prefetches] :
       {std::pair(1, false), {4, false}, {8, false}, {1, true}, {4, true}}) {
    const cpu::Reading reading{buffer.get(), bytes, streams, repeats, prefetches};
    probes.push_back({level.name,
                      Concat("read ", bytes, " bytes in ", streams, " streams a thread",
                             prefetches ? ", prefetched" : ""),
                      static_cast<double>(bytes * repeats),
                      [buffer, reading] { cpu::Read(reading); }});
  }
}

class CpuProber : public Engine {
 public:
  std::vector<Backend> Backends() override {
    return {{"cpu", cpu::OneDnnVersion(), {{.precisions = cpu::Precisions(), .kind = "cpu"}}}};
  }

  std::unique_ptr<Model> Load(const TensorSource&, const Setup&) override {
    throw Error(Fault::kUnsupported, "`probe` runs no model");
  }

  std::vector<Probe> Probes(const Setup& setup, std::span<const MemoryLevel> levels,
                            std::string_view) override {
    DeviceFor(Backends().front(), setup);
    cpu::UseThreads(setup.threads);
    std::vector<Probe> probes;
    AddProductProbes(setup.precision, probes);
    probes.push_back(LaunchProbe());
    for (const MemoryLevel& level : levels) AddReadProbes(level, probes);
    for (Probe& probe : probes) {
      // They may outlast the making of another set-up's.
      probe.run = [run = std::move(probe.run), threads = setup.threads] {
        if (omp_get_max_threads() != threads) cpu::UseThreads(threads);
        run();
      };
    }
    return probes;
  }
};

}  // namespace
}  // namespace ridgeline

int main() {
  ridgeline::CpuProber prober;
  return ridgeline::RunnerMain(prober);
}
