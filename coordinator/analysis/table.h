#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

// Rows that are derived from results.
struct Table {
  Columns columns;
  std::vector<std::vector<Cell>> rows;
  std::vector<std::string> detail;  // Columns that a terminal can do without.
  std::vector<std::string> notes;   // What a reader must know about the figures.
  Columns devices;  // In a pivot, the columns of rates. One of speed-ups may follow each.

  ResultRow RowAt(size_t index) const { return {ColumnIndex(columns), rows[index]}; }
};

// InvalidArgument, with the nearest spelling, unless `name` is one of the columns.
absl::Status CheckColumnOf(const Table& table, const std::string& name);

// NULL comes last, and equal rows keep their order. Leagues stay apart, and ranks follow the new
// order. A column that some rows lack gets a note.
absl::Status SortTable(Table& table, std::vector<v1::SortKey> keys);

}  // namespace ridgeline
