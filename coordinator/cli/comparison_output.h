#pragma once

#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// For a person: a table of cases for each device and setup.
std::string PairTables(const std::vector<Pair>& pairs);

// For a person: each device's geometric mean with what else changed there, and the overall mean.
absl::StatusOr<std::string> ComparisonSummary(const std::vector<Pair>& pairs,
                                              const ProvenanceSource& provenance);

// Prints a row for each pair.
void PrintPairs(const std::vector<Pair>& pairs, Format format);

// Prints a row for each group of pairs whose A rows agree in `columns`.
void PrintGroups(const std::vector<Pair>& pairs, const std::vector<std::string>& columns,
                 Format format);

}  // namespace ridgeline
