#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <vector>

#include "measure/columns.h"
#include "ridgeline/v1/client.pb.h"
#include "storage/sqlite.h"

// InvalidArgument or NotFound: the request is at fault.
namespace ridgeline::storage {

// A condition on `result_rows`.
struct Selection {
  std::string sql;
  Database::Arguments arguments;
};

absl::StatusOr<Selection> SelectionOf(Database& db, const v1::ResultFilter& filter);

// These columns of the view, for a SELECT from kResultsTable.
std::string SelectList(const std::vector<std::string>& columns);
inline constexpr const char* kResultsTable =
    " FROM result_rows CROSS JOIN sweeps ON sweeps.id = sweep_id";

// The columns that the request asks for.
std::vector<std::string> ColumnsOf(const v1::QueryResultsRequest& request);

// Calls `visit` for each row until it returns false.
absl::Status QueryResults(Database& db, const v1::QueryResultsRequest& request,
                          const std::function<bool(const Row&)>& visit);

}  // namespace ridgeline::storage
