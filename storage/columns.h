#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline::storage {

struct Column {
  // What a column describes. Each but the last has a small table of its distinct values.
  enum class Of { kSweep, kPlace, kCase, kResult };

  std::string_view name;
  bool numeric = false;
  Of of = Of::kResult;
};

// The columns of the `results` view, in order.
std::span<const Column> ResultColumns();
std::vector<std::string> ColumnNames();
std::vector<std::string> ColumnNames(Column::Of of);

// Null if the view has no such column.
const Column* FindColumn(std::string_view name);
// The column must exist.
size_t IndexOfColumn(std::string_view name);

}  // namespace ridgeline::storage
