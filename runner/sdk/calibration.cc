#include "runner/sdk/calibration.h"

namespace ridgeline {
namespace {

// Long enough to be sustained work, like an operator of a large case, and short enough to fit
// between a noisy machine's interruptions.
constexpr double kSampleSeconds = 0.02;

double SecondsOf(const Probe& probe, Meter& meter) {
  const double start = meter.Seconds();
  probe.run();
  return meter.Seconds() - start;
}

double WorkPerSecond(const Probe& probe, Meter& meter) {
  // The first run fills the caches. On a slow device it is so long that they do not matter.
  if (const double first = SecondsOf(probe, meter); first > 10 * kSampleSeconds) {
    return probe.work / first;
  }
  const double start = meter.Seconds();
  for (int64_t runs = 1;; ++runs) {
    probe.run();
    const double elapsed = meter.Seconds() - start;
    if (elapsed >= kSampleSeconds) return probe.work * runs / elapsed;
  }
}

}  // namespace

std::vector<Probe> GrowingProbes(const std::function<Probe(int64_t size)>& make, int64_t smallest,
                                 int64_t largest, Meter& meter) {
  std::vector<Probe> probes;
  for (int64_t size = smallest; size <= largest; size *= 2) {
    probes.push_back(make(size));
    probes.back().run();  // It may compile a kernel.
    if (SecondsOf(probes.back(), meter) >= kSampleSeconds) break;
  }
  // The smaller ones live on unused, since freeing a CUDA graph can free a shared workspace.
  constexpr size_t kKept = 3;
  if (probes.size() <= kKept) return probes;
  std::vector<Probe> kept(probes.end() - kKept, probes.end());
  kept.front().run = [probes] { probes[probes.size() - kKept].run(); };
  return kept;
}

const Probe* FindProbe(std::span<const Probe> probes, std::string_view ceiling,
                       std::string_view name) {
  const auto kernel_of = [](std::string_view text) { return text.substr(0, text.find(' ')); };
  const Probe* found = nullptr;
  for (const Probe& probe : probes) {
    if (probe.ceiling != ceiling || kernel_of(probe.name) != kernel_of(name)) continue;
    found = &probe;
    if (probe.name == name) break;
  }
  return found;
}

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
