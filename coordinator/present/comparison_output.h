#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/objections.h"
#include "coordinator/analysis/result_source.h"
#include "coordinator/analysis/table.h"

#include <absl/status/status.h>

namespace ridgeline {

// For a person: a table of cases for each device and setup.
std::string PairTables(const std::vector<Pair>& pairs);

// For a person: each device's geometric mean with what else changed there, and the overall mean.
absl::StatusOr<std::string> ComparisonSummary(const std::vector<Pair>& pairs,
                                              const ProvenanceSource& provenance);

// A row for each pair. It adds those of `wanted` that are "a_" or "b_" and a column of results.
Table TableOfPairs(const std::vector<Pair>& pairs, const Columns& wanted);

// A row for each group of pairs whose A rows agree in `columns`.
Table TableOfGroups(const std::vector<Pair>& pairs, const Columns& columns);

// OK if there are no objections. Otherwise an error that names them, and what would decide them.
absl::Status GateOutcome(std::vector<Objection> objections, double limit);

// For a comment on a pull request: the overall ratio, and a short table with the worst cases first.
std::string PairsInMarkdown(std::vector<Pair> pairs);

}  // namespace ridgeline
