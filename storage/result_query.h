#pragma once

#include <absl/status/status.h>

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "storage/sqlite.h"

namespace ridgeline::v1 {
class ResultFilter;
}

namespace ridgeline::storage {

struct Column {
  std::string_view name;
  bool numeric = false;
};

// The columns of the `results` view, in order.
std::span<const Column> ResultColumns();
// Null if the view has no such column.
const Column* FindColumn(std::string_view name);

// Calls `visit` with a cell for each of ResultColumns(), for each matching row until it returns
// false. InvalidArgument or NotFound: the filter is at fault.
absl::Status QueryResults(Database& db, const v1::ResultFilter& filter,
                          const std::function<bool(const std::vector<Cell>&)>& visit);

}  // namespace ridgeline::storage
