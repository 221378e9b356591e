#pragma once

#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/result_source.h"
#include "coordinator/analysis/table.h"

namespace ridgeline {

// For a person: a table of cases for each device and setup.
std::string PairTables(const std::vector<Pair>& pairs);

// For a person: each device's geometric mean with what else changed there, and the overall mean.
absl::StatusOr<std::string> ComparisonSummary(const std::vector<Pair>& pairs,
                                              const ProvenanceSource& provenance);

// A row for each pair. Those of `wanted` that are a column of the results, with "a_" or "b_" before
// it, are added.
Table TableOfPairs(const std::vector<Pair>& pairs, const std::vector<std::string>& wanted);

// A row for each group of pairs whose A rows agree in `columns`.
Table TableOfGroups(const std::vector<Pair>& pairs, const std::vector<std::string>& columns);

}  // namespace ridgeline
