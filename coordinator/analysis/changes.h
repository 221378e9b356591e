#pragma once

#include <cstddef>
#include <optional>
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

// A series' last level over an earlier one, however many steps lie between them.
struct Slowdown {
  size_t before = 0;  // The last value of the earlier level.
  size_t first = 0;   // Of the last level.
  double ratio = 0;
  Interval interval;           // 95%.
  bool beyond_chance = false;  // Even though the earlier level was picked for being low.

  bool SurelyOver(double limit) const { return beyond_chance && interval.low > 1 + limit; }
};

// The strongest sign that the series ends more than `limit` above where it has been, whether or not
// its steps are sure or pass `margin`. Its ratio may be under the limit. Nothing if it has too few
// values that do not stand alone.
std::optional<Slowdown> FindSlowdown(const std::vector<double>& series, double margin,
                                     double limit);

}  // namespace ridgeline
