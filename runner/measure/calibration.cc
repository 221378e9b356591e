#include "runner/measure/calibration.h"

namespace ridgeline {
namespace {

// Long enough to be sustained work, like an operator of a large case, and short enough to fit
// between a noisy machine's interruptions.
constexpr double kSampleSeconds = 0.02;

double WorkPerSecond(const Probe& probe, Meter& meter) {
  probe.run();  // Fills the caches.
  const double start = meter.Seconds();
  for (int64_t runs = 1;; ++runs) {
    probe.run();
    const double elapsed = meter.Seconds() - start;
    if (elapsed >= kSampleSeconds) return probe.work * runs / elapsed;
  }
}

}  // namespace

std::vector<ProbeSample> RunProbes(std::span<const Probe> probes, int64_t passes, Meter& meter) {
  std::vector<ProbeSample> samples;
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (const Probe& probe : probes) {
      const double per_second = WorkPerSecond(probe, meter);
      samples.push_back({probe.ceiling, probe.name, meter.UnixNanoseconds(), per_second});
    }
  }
  return samples;
}

}  // namespace ridgeline
