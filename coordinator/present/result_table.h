#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "coordinator/analysis/result_source.h"
#include "coordinator/analysis/table.h"

namespace ridgeline {

// Prints the matching results, and returns how many there were. With no columns and no order asked
// for, the table format puts what rows share in headings, to stay within 100 columns.
absl::StatusOr<int64_t> PrintResults(const ResultSource& source, v1::QueryResultsRequest request,
                                     Format format);

// InvalidArgument unless each is one of the table's, or "main".
absl::Status CheckColumnsOf(const Table& table, const Columns& columns);

// Prints these columns, which must pass that check, or else the format's default.
void PrintColumns(const Table& table, Columns columns, Format format);

// The same, and the notes. For a terminal it leaves out detail, and puts
// what all rows share above them.
absl::Status PrintTable(const Table& table, Columns columns, Format format);

// For good rows of the serve phase, of one set-up.
std::string ServingTable(const Rows& rows);

}  // namespace ridgeline
