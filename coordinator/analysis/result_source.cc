#include "coordinator/analysis/result_source.h"

#include "common/status.h"

namespace ridgeline {

v1::QueryResultsRequest QueryOf(const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request;
  *request.mutable_filter() = filter;
  return request;
}

v1::QueryResultsRequest GoodResultsOf(const v1::ResultFilter& filter,
                                      const std::vector<std::string>& columns) {
  v1::QueryResultsRequest request = QueryOf(filter);
  v1::ColumnFilter& status = *request.mutable_filter()->add_columns();
  status.set_column("status");
  status.add_values("ok");
  request.mutable_columns()->Assign(columns.begin(), columns.end());
  return request;
}

absl::StatusOr<std::vector<ResultRow>> AllRows(const ResultSource& source,
                                               const v1::QueryResultsRequest& request) {
  std::vector<ResultRow> rows;
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    rows.push_back(row);
    return absl::OkStatus();
  }));
  return rows;
}

}  // namespace ridgeline
