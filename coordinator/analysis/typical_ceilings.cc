#include "coordinator/analysis/typical_ceilings.h"

#include <cmath>

#include "measure/statistics.h"

namespace ridgeline {
namespace {

// Every sample of the probe that set the ceiling, or else the ceiling alone.
std::vector<double> RatesBehind(const Ceilings& ceilings, const std::string& ceiling, double best) {
  std::string probe;
  for (const ProbeSample& sample : ceilings.samples) {
    if (sample.ceiling == ceiling && sample.per_second == best) probe = sample.probe;
  }
  std::vector<double> rates;
  for (const ProbeSample& sample : ceilings.samples) {
    if (sample.ceiling == ceiling && sample.probe == probe) rates.push_back(sample.per_second);
  }
  return rates.empty() ? std::vector{best} : rates;
}

}  // namespace

Ceilings TypicalCeilings(Ceilings ceilings) {
  ceilings.flops_per_second =
      Median(RatesBehind(ceilings, ceilings.compute, ceilings.flops_per_second));
  for (MemoryLevel& level : ceilings.levels) {
    level.bytes_per_second = Median(RatesBehind(ceilings, level.name, level.bytes_per_second));
  }
  return ceilings;
}

double Unsteadiness(const Ceilings& ceilings, std::string_view roof) {
  if (ceilings.levels.empty()) return 0;
  const MemoryLevel& main = ceilings.levels.back();
  const std::vector<double> rates =
      roof == "memory" ? RatesBehind(ceilings, main.name, main.bytes_per_second)
                       : RatesBehind(ceilings, ceilings.compute, ceilings.flops_per_second);
  return std::log(Quantile(rates, 1) / Median(rates));
}

}  // namespace ridgeline
