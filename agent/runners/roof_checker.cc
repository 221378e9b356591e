#include "agent/runners/roof_checker.h"

#include "common/rpc/conversions.h"
#include "measure/roofline.h"
#include "measure/statistics.h"

namespace ridgeline {

Cost CostOf(const v1::Work& work, const Setup& setup, const v1::Result& result) {
  return LeastCost(CostModelOf(result.shape(), setup.formats(), result.conditions()),
                   FromProto(work), result.conditions());
}

double RoofFractionOf(const v1::Work& work, const Setup& setup, const v1::Result& result,
                      const Ceilings& ceilings) {
  const Cost cost = CostOf(work, setup, result);
  const Roofs roofs = RoofsFor(CeilingsAsRun(ceilings, setup.kernels, result), cost);
  return Judge(cost, roofs, Summarize(SamplesOf(result)).median).roof_fraction;
}

bool RoofChecker::BeatsRoof(const v1::Attempt& attempt, const v1::Result& result) const {
  if (result.status() != "ok" || result.samples().empty() || result.has_serving() ||
      !HasKnownCost(result) || HasFlag(result, kPartlyOnCpuFlag))
    return false;
  return RoofFractionOf(attempt.work(), setup_, result, keeper_.ceilings()) >
         kImpossibleRoofFraction;
}

void RoofChecker::PassOn(const v1::Attempt& attempt, v1::Result result) {
  *result.mutable_ceilings() = ToProto(keeper_.ceilings());
  next_.Report(attempt, std::move(result));
}

void RoofChecker::Report(const v1::Attempt& attempt, v1::Result result) {
  if (holds_results() || BeatsRoof(attempt, result)) {
    held_.emplace_back(attempt, std::move(result));
  } else {
    PassOn(attempt, std::move(result));
  }
}

void RoofChecker::Release() {
  for (auto& [attempt, result] : std::exchange(held_, {})) PassOn(attempt, std::move(result));
}

}  // namespace ridgeline
