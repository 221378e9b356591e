#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "measure/statistics.h"

// What can be said of imported results, which have no ceilings, from how their time grows with the
// batch and the model.
namespace ridgeline {

struct Plateau {
  int64_t from_tokens = 0;    // In a pass.
  double tokens_per_sec = 0;  // The means of the cases from there on.
  std::optional<double> gflops_per_sec;
};

struct ScalingSeries {
  Rows rows;  // Of one model, from the fewest tokens in a pass.
  std::optional<Plateau> plateau;
};

// One phase of one setup on one device, or on devices that have no name.
struct ScalingStudy {
  std::vector<ScalingSeries> series;
  // "compute", "memory" for the streaming of weights, or empty if scaling cannot tell.
  std::string fits;
  double gbytes_per_sec = 0;  // That all cases move, if memory fits.
  // Then the least and the most of the cases' GFLOP/s. Otherwise those of the plateaus, if every
  // model has one and that rules the weights out.
  std::optional<Interval> gflops_per_sec;
};

// The tokens that were cached before a pass.
int64_t ContextOf(const ResultRow& row);

// Over the rows with at least so many tokens in a pass. NaN if any lacks it.
double MeanOf(const Rows& rows, const Column& column, int64_t from_tokens);

// The weights that a pass must read, over its time. NaN unless model and precision are known.
double WeightGbytesPerSec(const ResultRow& row);

// Uses the good rows of other tools.
std::vector<ScalingStudy> StudyScaling(const Rows& rows);

}  // namespace ridgeline
