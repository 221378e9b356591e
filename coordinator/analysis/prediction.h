#pragma once

#include <vector>

#include "measure/formats.h"
#include "measure/roofline.h"
#include "measure/statistics.h"

namespace ridgeline {

struct ModelCase {
  CostModel model;
  Work work;

  Cost cost() const { return model.At(work); }
};

struct MeasuredCase {
  ModelCase model_case;
  double latency_s = 0;
  double relative_error = 0;  // Half the width of its interval, or 0 if it has none.
};

struct Prediction {
  double latency_s = 0;
  Interval interval;
  double floor_s = 0;
  std::string_view roof;
};

// The target's floor, over the share of the roof that the device reached on the cases most like it.
// The interval is meant to hold 95% of measurements. It widens with the errors of predicting each
// case from the others, and with the target's distance from them. `evidence` must not be empty.
Prediction PredictFromCases(const ModelCase& target, const Ceilings& ceilings,
                            const std::vector<MeasuredCase>& evidence);

}  // namespace ridgeline
