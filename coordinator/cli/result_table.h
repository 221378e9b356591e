#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "coordinator/cli/connection.h"

namespace ridgeline {

// Results for a person, within 100 columns: what rows share stands in headings, with the main
// figures below and each distinct error once.
std::string ResultTable(const std::vector<ResultRow>& rows);

// Prints the matching results, and returns how many there were. With no `columns`, the table format
// is ResultTable and the others have every column.
absl::StatusOr<int64_t> PrintResults(Connection& connection, const v1::ResultFilter& filter,
                                     std::vector<std::string> columns, Format format);

}  // namespace ridgeline
