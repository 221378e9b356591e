#include "coordinator/analysis/result_source.h"

#include "common/system/status.h"

namespace ridgeline {

void RequireOneOf(v1::ResultFilter& filter, const std::string& column,
                  const std::vector<std::string>& values) {
  v1::ColumnFilter& test = *filter.add_columns();
  test.set_column(column);
  test.mutable_values()->Assign(values.begin(), values.end());
}

v1::QueryResultsRequest QueryOf(const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request;
  *request.mutable_filter() = filter;
  return request;
}

v1::QueryResultsRequest GoodResultsOf(const v1::ResultFilter& filter, const Columns& columns) {
  v1::QueryResultsRequest request = QueryOf(filter);
  RequireOneOf(*request.mutable_filter(), col::kStatus, {"ok"});
  request.mutable_columns()->Assign(columns.begin(), columns.end());
  return request;
}

v1::QueryResultsRequest NewestFirst(v1::QueryResultsRequest request, int64_t limit) {
  v1::SortKey& newest = *request.add_sort();
  newest.set_column(col::kMeasuredAt.name);
  newest.set_descending(true);
  request.set_limit(limit);
  return request;
}

absl::StatusOr<Rows> AllRows(const ResultSource& source, const v1::QueryResultsRequest& request) {
  Rows rows;
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    rows.push_back(row);
    return absl::OkStatus();
  }));
  return rows;
}

}  // namespace ridgeline
