#include "coordinator/analysis/typical_ceilings.h"

#include "runner/measure/statistics.h"

namespace ridgeline {

Ceilings TypicalCeilings(Ceilings ceilings) {
  const auto typical = [&](const std::string& ceiling, double best) {
    std::string probe;
    for (const ProbeSample& sample : ceilings.samples) {
      if (sample.ceiling == ceiling && sample.per_second == best) probe = sample.probe;
    }
    std::vector<double> rates;
    for (const ProbeSample& sample : ceilings.samples) {
      if (sample.ceiling == ceiling && sample.probe == probe) rates.push_back(sample.per_second);
    }
    return rates.empty() ? best : Median(rates);
  };
  ceilings.flops_per_second = typical(kCompute, ceilings.flops_per_second);
  for (MemoryLevel& level : ceilings.levels) {
    level.bytes_per_second = typical(level.name, level.bytes_per_second);
  }
  return ceilings;
}

}  // namespace ridgeline
