#include "measure/ceilings.h"

#include <algorithm>

#include "model/error.h"

namespace ridgeline {

void RaiseToLevelsBehind(std::vector<MemoryLevel>& levels) {
  double behind = 0;
  for (auto level = levels.rbegin(); level != levels.rend(); ++level)
    behind = level->bytes_per_second = std::max(level->bytes_per_second, behind);
}

std::map<std::string, double> OtherCompute(const std::vector<ProbeSample>& samples) {
  std::map<std::string, double> best;
  for (const ProbeSample& sample : samples) {
    const bool other = sample.ceiling == kFloatCompute || sample.ceiling.starts_with(kComputeIn);
    if (other && sample.per_second > 0)
      best[sample.ceiling] = std::max(best[sample.ceiling], sample.per_second);
  }
  return best;
}

static double RateIn(std::string_view arithmetic, const Ceilings& ceilings) {
  const auto found = ceilings.other_compute.find(Concat(kComputeIn, arithmetic));
  return found != ceilings.other_compute.end() ? found->second : 0;
}

std::string FastestOf(std::span<const std::string> arithmetics, const Ceilings& ceilings) {
  if (arithmetics.empty()) return "";
  return std::ranges::max(arithmetics, {}, [&](const std::string& name) {
    return name == arithmetics.front() ? ceilings.flops_per_second : RateIn(name, ceilings);
  });
}

Ceilings AsRun(Ceilings ceilings, Kernels kernels, std::optional<bool> replayed,
               std::string_view arithmetic) {
  if (!replayed.value_or(kernels != Kernels::kPlain))
    ceilings.launch_seconds = std::max(ceilings.launch_seconds, ceilings.eager_launch_seconds);
  const double rate = RateIn(arithmetic, ceilings);
  if (rate <= ceilings.flops_per_second) return ceilings;
  if (arithmetic == kInt8Arithmetic)
    ceilings.other_compute[kFloatCompute] =
        std::max(ceilings.flops_per_second, RateIn(kFp16SumsArithmetic, ceilings));
  ceilings.flops_per_second = rate;
  ceilings.compute = Concat(kComputeIn, arithmetic);
  return ceilings;
}

Ceilings BestOf(std::vector<MemoryLevel> levels, std::vector<ProbeSample> samples) {
  const auto best = [&](const std::string& ceiling) {
    double most = 0;
    for (const ProbeSample& sample : samples) {
      if (sample.ceiling == ceiling) most = std::max(most, sample.per_second);
    }
    if (most <= 0) throw Error(Fault::kInternal, "no probe measured the ceiling '", ceiling, "'");
    return most;
  };
  for (MemoryLevel& level : levels) level.bytes_per_second = best(level.name);
  RaiseToLevelsBehind(levels);
  Ceilings ceilings{best(kCompute), 1 / best(kLaunch), std::move(levels)};
  if (std::ranges::count(samples, kEagerLaunch, &ProbeSample::ceiling) > 0)
    ceilings.eager_launch_seconds = 1 / best(kEagerLaunch);
  ceilings.other_compute = OtherCompute(samples);
  ceilings.samples = std::move(samples);
  return ceilings;
}

}  // namespace ridgeline
