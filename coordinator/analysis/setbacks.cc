#include "coordinator/analysis/setbacks.h"

#include "coordinator/analysis/row_flags.h"

namespace ridgeline {

absl::StatusOr<Rows> NewestFailures(const ResultSource& source, const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request = QueryOf(filter);
  RequireOneOf(*request.mutable_filter(), col::kStatus, {"failed", "timeout", "skipped"});
  request.set_latest(true);
  return AllRows(source, request);
}

Setbacks::Setbacks(const Rows& rows) {
  for (const ResultRow& row : rows) {
    if (!Stands(row) && row.Text(col::kStatus) != "cancelled")
      by_case_[{SubmittedCaseOf(row), DeviceOf(row)}].push_back(row);
  }
}

Columns Setbacks::columns() {
  return Union(CaseColumns(),
               {col::kWarps, col::kDeviceId, col::kDeviceName, col::kDeviceKind, col::kBackend,
                col::kSweepId, col::kResultId, col::kMeasuredAt, col::kStatus, col::kFlags});
}

ResultRow Setbacks::Marked(const ResultRow& row) const {
  if (by_case_.empty() || !row.ok()) return row;
  const auto found = by_case_.find({SubmittedCaseOf(row), DeviceOf(row)});
  // A sweep runs a case once, so its own failures are of other cases.
  const auto came_after = [&](const ResultRow& setback) {
    return IsNewer(setback, row) && AgreeWhereKnown(setback, row) &&
           (!row.own() || setback.At(col::kSweepId) != row.At(col::kSweepId));
  };
  if (found == by_case_.end() || std::ranges::none_of(found->second, came_after)) return row;
  const std::string flags = row.Text(col::kFlags);
  return row.With(col::kFlags, kFailedSinceFlag + (flags.empty() ? "" : "," + flags));
}

}  // namespace ridgeline
