// Estimates each published run from the runs of all other devices.
#include <absl/strings/str_format.h>

#include <cmath>

#include "coordinator/analysis/estimator.h"

namespace ridgeline {
namespace {

struct Miss {
  const PublishedRun* run;
  double error;  // Of tokens a second.
  double reach;
  bool is_held;
};

// With `is_described`, the device is known only by --gflops and --bandwidth.
std::vector<Miss> MissesOfAll(bool is_described) {
  std::vector<Miss> misses;
  for (const Datasheet& device : Datasheets()) {
    const Estimator estimator([&](const PublishedRun& run) { return run.device != &device; });
    const Datasheet described{.bytes_per_second = device.bytes_per_second,
                              .fp16_flops = device.fp16_flops,
                              .fp16_sums_flops = device.fp16_flops};
    for (const PublishedRun& run : PublishedRuns()) {
      if (run.device != &device) continue;
      const Prediction guess =
          estimator.Estimate(run.model_case, run.precision, is_described ? described : device);
      misses.push_back(
          {&run, run.latency_s / guess.latency_s - 1, guess.interval.high / guess.latency_s,
           guess.interval.low <= run.latency_s && run.latency_s <= guess.interval.high});
    }
  }
  return misses;
}

void Print(const char* title, std::vector<Miss> misses, Phase phase) {
  std::erase_if(misses, [&](const Miss& miss) { return miss.run->model_case.work.phase != phase; });
  std::ranges::sort(misses, {}, &Miss::reach);
  const double usual_reach = misses[misses.size() / 2].reach;
  const double widest = misses.back().reach;
  std::ranges::sort(misses, {}, [](const Miss& miss) { return std::abs(miss.error); });
  absl::PrintF(
      "%s, %s: median error %.1f%%, worst %+.0f%% (%s); intervals reach %.2f× and at most %.2f×, "
      "and hold %d of %d\n",
      title, Name(phase), 100 * std::abs(misses[misses.size() / 2].error),
      100 * misses.back().error, misses.back().run->device->name, usual_reach, widest,
      std::ranges::count(misses, true, &Miss::is_held), misses.size());
}

}  // namespace
}  // namespace ridgeline

int main() {
  using namespace ridgeline;
  const std::vector<Miss> named = MissesOfAll(false);
  const std::vector<Miss> described = MissesOfAll(true);
  for (const Phase phase : {Phase::kDecode, Phase::kPrefill}) {
    Print("--device", named, phase);
    Print("--gflops", described, phase);
  }
}
