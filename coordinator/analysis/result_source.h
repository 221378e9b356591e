#pragma once

#include <absl/status/statusor.h>

#include <functional>

#include "coordinator/analysis/result_row.h"
#include "ridgeline/v1/client.pb.h"

namespace ridgeline {

// Fetches what lies behind a row. Each call may cross the network.
struct ProvenanceSource {
  absl::StatusOr<v1::GetResultResponse> operator()(const ResultRow& row) const {
    return of_row(row);
  }

  std::function<absl::StatusOr<v1::GetResultResponse>(const ResultRow&)> of_row;
  std::function<absl::StatusOr<v1::GetRoundsResponse>(const v1::GetRoundsRequest&)> rounds;
};

using RowVisitor = std::function<absl::Status(const ResultRow&)>;

// Gives each row of a query to the visitor, until that fails.
using ResultSource = std::function<absl::Status(const v1::QueryResultsRequest&, const RowVisitor&)>;

void RequireOneOf(v1::ResultFilter& filter, const std::string& column,
                  const std::vector<std::string>& values);

v1::QueryResultsRequest QueryOf(const v1::ResultFilter& filter);

// Asks for the "ok" rows alone, and these columns or else all.
v1::QueryResultsRequest GoodResultsOf(const v1::ResultFilter& filter, const Columns& columns = {});

v1::QueryResultsRequest NewestFirst(v1::QueryResultsRequest request, int64_t limit);

absl::StatusOr<Rows> AllRows(const ResultSource& source, const v1::QueryResultsRequest& request);

}  // namespace ridgeline
