#pragma once

#include <functional>
#include <string>
#include <vector>

#include "coordinator/analysis/result_source.h"

namespace ridgeline {

struct SweepTime {
  std::string device;
  int64_t cases = 0;   // Those of the plan that could be predicted.
  double seconds = 0;  // For them, if each samples for as long as it may.
};

// For each device that passes `is_selected`, and whose results predict any of the plan's cases.
absl::StatusOr<std::vector<SweepTime>> PredictSweepTimes(
    const v1::Plan& plan, const std::function<bool(const v1::GetResultResponse&)>& is_selected,
    const ResultSource& source, const ProvenanceSource& provenance);

}  // namespace ridgeline
