#pragma once

#include <map>
#include <string>

#include "coordinator/analysis/result_row.h"

namespace ridgeline {

using NamedCells = std::map<std::string, Cell>;

// The first value of a column wins.
inline ResultRow RowWith(NamedCells cells, const NamedCells& defaults = {}) {
  cells.insert(defaults.begin(), defaults.end());
  std::vector<std::string> columns;
  std::vector<Cell> values;
  for (const auto& [name, cell] : cells) {
    columns.push_back(name);
    values.push_back(cell);
  }
  return {ColumnIndex(columns), values};
}

}  // namespace ridgeline
