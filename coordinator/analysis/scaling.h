#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"

// What can be said of imported results, which have no ceilings, from how their time grows with the
// batch and the model.
namespace ridgeline {

struct Plateau {
  int64_t from_tokens = 0;    // In a pass.
  double tokens_per_sec = 0;  // The means of the cases from there on.
  std::optional<double> gflops_per_sec;
};

struct ScalingSeries {
  std::vector<ResultRow> rows;  // Of one model, from the fewest tokens in a pass.
  std::optional<Plateau> plateau;
};

// One phase of one setup on one device, or on devices that have no name.
struct ScalingStudy {
  std::vector<ScalingSeries> series;
  // "compute", "memory" for the streaming of weights, or empty if scaling cannot tell.
  std::string fits;
  std::string conclusion;  // That in words, such as "levels off at 180 GFLOP/s, which fits…".
  std::vector<std::string> findings;  // In sentences.

  std::string Heading() const;
};

// Uses the good rows of other tools.
std::vector<ScalingStudy> StudyScaling(const std::vector<ResultRow>& rows);

}  // namespace ridgeline
