#pragma once

#include <cstddef>
#include <vector>

#include "measure/statistics.h"

namespace ridgeline {

// A lasting change needs this many results on each side.
inline constexpr size_t kShortestLevel = 3;

// Where a series steps from one level to another. Places are indices into it.
struct Change {
  size_t first = 0;  // The likeliest first value of the new level.
  // With 95% certainty, the step lies between these two values.
  size_t surely_before = 0;
  size_t surely_after = 0;
  double ratio = 0;      // The new level over the old.
  Interval interval;     // 95%.
  double ratio_now = 0;  // The series' last level over the old.
};

// The lasting changes of more than `margin`, in a series of logarithms in time order. A value that
// stands alone is ignored. Under 1% of series that are only noise have a change.
std::vector<Change> FindChanges(const std::vector<double>& series, double margin);

}  // namespace ridgeline
