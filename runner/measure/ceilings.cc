#include "runner/measure/ceilings.h"

#include <algorithm>

#include "runner/gpt2/error.h"

namespace ridgeline {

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
  Ceilings ceilings{best(kCompute), 1 / best(kLaunch), std::move(levels)};
  ceilings.samples = std::move(samples);
  return ceilings;
}

}  // namespace ridgeline
