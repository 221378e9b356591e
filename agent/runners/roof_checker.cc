#include "agent/runners/roof_checker.h"

#include "common/conversions.h"
#include "runner/measure/roofline.h"
#include "runner/measure/statistics.h"

namespace ridgeline {

bool RoofChecker::BeatsRoof(const v1::Attempt& attempt, const v1::Result& result) const {
  if (result.status() != "ok" || result.samples().empty()) return false;
  const Cost cost = CostOf(FromProto(result.shape()), precision_, FromProto(attempt.work()));
  const double latency_s = Summarize(SamplesOf(result)).median;
  return Judge(cost, RoofsFor(keeper_.ceilings(), cost), latency_s).roof_fraction >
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
