#include "measure/ceilings.h"

#include <algorithm>

#include "model/error.h"

namespace ridgeline {

void RaiseToLevelsBehind(std::vector<MemoryLevel>& levels) {
  double behind = 0;
  for (auto level = levels.rbegin(); level != levels.rend(); ++level)
    behind = level->bytes_per_second = std::max(level->bytes_per_second, behind);
}

Ceilings ForKernels(Ceilings ceilings, Kernels kernels) {
  if (kernels == Kernels::kPlain)
    ceilings.launch_seconds = std::max(ceilings.launch_seconds, ceilings.eager_launch_seconds);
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
  ceilings.samples = std::move(samples);
  return ceilings;
}

}  // namespace ridgeline
