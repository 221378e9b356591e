#include "runner/torch/aten_probes.h"

#include <ATen/ops/_int_mm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/sum.h>

#include <algorithm>

#include "runner/sdk/calibration.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

class ProbeMaker {
 public:
  ProbeMaker(const at::TensorOptions& options, Processor& processor)
      : options_(options), processor_(processor) {}

  std::vector<Probe> Products(const std::string& ceiling) const {
    return GrowingProbes([&](int64_t size) { return Product(ceiling, size); }, 256, 8192,
                         ProcessMeter());
  }

  void AddLaunches(std::vector<Probe>& probes) const {
    constexpr int64_t kLaunches = 1000;
    const auto add = [x = Random({1}).zero_(), into = Random({1})] { into.add_(x); };
    probes.push_back(Repeated({kLaunch, "add 1", 1}, kLaunches, add));
    if (processor_.NewRecorder())
      probes.push_back(Repeated({kEagerLaunch, "add 1", 1}, kLaunches, add));
  }

  // A reduction, and the product of one row with a matrix, which is how decode reads its weights.
  void AddReads(const MemoryLevel& level, std::vector<Probe>& probes) const {
    constexpr int64_t kColumns = 4096;
    const auto row_bytes = static_cast<int64_t>(kColumns * options_.dtype().itemsize());
    const int64_t rows = std::max<int64_t>(level.probe_bytes / row_bytes, 1);
    const at::Tensor matrix = Random({rows, kColumns});
    const double bytes = rows * row_bytes;
    const int64_t launches = level.capacity_bytes > 0 ? 100 : options_.device().is_cpu() ? 1 : 8;
    probes.push_back(
        Repeated({level.name, Concat("sum of ", rows, "x", kColumns), bytes}, launches,
                 [matrix, into = Random({rows})]() mutable { at::sum_out(into, matrix, 1); }));
    probes.push_back(
        Repeated({level.name, Concat("mm 1x", kColumns, "x", rows), bytes}, launches,
                 [weight = matrix.t(), x = Random({1, kColumns}),
                  into = Random({1, rows})]() mutable { at::mm_out(into, x, weight); }));
  }

 private:
  bool InIntegers() const { return options_.dtype() == at::kChar; }

  Probe Product(const std::string& ceiling, int64_t size) const {
    const at::Tensor x = Random({size, size});
    const at::Tensor weight = Random({size, size}).t();
    at::Tensor into = at::empty({size, size}, InIntegers() ? options_.dtype(at::kInt) : options_);
    const double flops = 2.0 * size * size * size;
    return Repeated({ceiling, Concat("mm ", size, "x", size, "x", size), flops},
                    options_.device().is_cpu() ? 1 : 4,
                    [x, weight, into, integers = InIntegers()]() mutable {
                      integers ? at::_int_mm_out(into, x, weight) : at::mm_out(into, x, weight);
                    });
  }

  // Not zeros, on which a device draws less power and may clock higher.
  at::Tensor Random(at::IntArrayRef sizes) const {
    const at::Tensor numbers = at::empty(sizes, options_);
    return InIntegers() ? numbers.random_(-127, 128) : numbers.uniform_(-1, 1);
  }

  // A run is `launches` of the kernel and one wait, replayed as a graph where the device can,
  // unless the ceiling is for kernels that are not.
  Probe Repeated(Probe probe, int64_t launches, const std::function<void()>& kernel) const {
    const std::function<void()> all = [=] {
      for (int64_t i = 0; i < launches; ++i) kernel();
    };
    const std::shared_ptr<Recorder> recorder =
        probe.ceiling == kEagerLaunch ? nullptr : processor_.NewRecorder();
    probe.work *= launches;
    // `all` keeps the operands alive, and `recorder` the graph.
    probe.run = [all, recorder, launch = recorder ? recorder->Record(all) : all,
                 &processor = processor_] {
      CallTorch([&] {
        launch();
        processor.Synchronize();
      });
    };
    return probe;
  }

  at::TensorOptions options_;
  Processor& processor_;
};

}  // namespace

std::vector<Probe> AtenProductProbes(const at::TensorOptions& options, Processor& processor,
                                     const std::string& ceiling) {
  try {
    return CallTorch([&] { return ProbeMaker(options, processor).Products(ceiling); });
  } catch (const Error& error) {
    // Which cards multiply integers is up to the BLAS library, which tells only when it is tried.
    const std::string_view text = error.what();
    if (text.find("NOT_SUPPORTED") == std::string_view::npos &&
        text.find("not supported") == std::string_view::npos)
      throw;
    return {};
  }
}

std::vector<Probe> AtenProbes(const at::TensorOptions& options, Processor& processor,
                              std::span<const MemoryLevel> levels) {
  return CallTorch([&] {
    processor.ReleaseMemory();
    const ProbeMaker maker(options, processor);
    std::vector<Probe> probes = maker.Products(kCompute);
    maker.AddLaunches(probes);
    for (const MemoryLevel& level : levels) maker.AddReads(level, probes);
    return probes;
  });
}

}  // namespace ridgeline
