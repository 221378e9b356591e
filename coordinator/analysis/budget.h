#pragma once

#include <absl/status/statusor.h>

#include "coordinator/analysis/table.h"

namespace ridgeline {

struct Budget {
  std::string column;  // The statistic.
  double seconds = 0;
};

// Reads "100ms", or "p99=100ms".
absl::StatusOr<Budget> ParseBudget(const std::string& text);

// For each set of good results that differ only in batch size, the largest that is known to keep
// the budget. Where the statistic is NULL, a batch is unknown, and never taken to keep it.
Table LargestBatches(const std::vector<ResultRow>& rows, const Budget& budget);

}  // namespace ridgeline
