#include "coordinator/analysis/typical_ceilings.h"

#include <cmath>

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

double Unsteadiness(const Ceilings& ceilings, std::string_view roof) {
  if (ceilings.levels.empty()) return 0;
  const auto figure = [&](const Ceilings& of) {
    return roof == "memory" ? of.levels.back().bytes_per_second : of.flops_per_second;
  };
  return std::log(figure(ceilings) / figure(TypicalCeilings(ceilings)));
}

}  // namespace ridgeline
