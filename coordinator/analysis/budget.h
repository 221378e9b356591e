#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "coordinator/analysis/table.h"

namespace ridgeline {

struct TimeLimit {
  std::string column;  // The statistic.
  double seconds = 0;
};
using Budget = std::vector<TimeLimit>;

// Reads "100ms", or "ttft_p99=500ms,tpot_p99=50ms".
absl::StatusOr<Budget> ParseBudget(const std::string& text);

struct LoadOutcome {
  std::optional<bool> kept;  // Nothing if that is unknown.
  std::string cause;         // Of anything but a yes.
};

LoadOutcome OutcomeOf(const ResultRow& row, const Budget& budget);

// For each set of results that differ only in their load, the largest whose newest result is known
// to keep every limit. The load is the batch or, with random arrivals, their rate. Where a
// statistic is NULL or in doubt, a load is unknown, and never taken to keep it. `rows` should
// include the failures.
Table LargestLoads(Rows rows, const Budget& budget);

}  // namespace ridgeline
