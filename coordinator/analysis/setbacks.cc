#include "coordinator/analysis/setbacks.h"

#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {
namespace {

std::vector<Cell> CaseOnDevice(const ResultRow& row) {
  static const Columns keys = Union(Without(CaseColumns(), KeysFoundByRunning()), {"warps"});
  std::vector<Cell> cells = row.Select(keys);
  cells.emplace_back(DeviceText(row));
  return cells;
}

}  // namespace

absl::StatusOr<std::vector<ResultRow>> NewestFailures(const ResultSource& source,
                                                      const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request = QueryOf(filter);
  RequireOneOf(*request.mutable_filter(), "status", {"failed", "timeout", "skipped"});
  request.set_latest(true);
  return AllRows(source, request);
}

const Columns& KeysFoundByRunning() {
  static const Columns keys = {"model_digest", "precision", "quantization", "kv_type"};
  return keys;
}

bool AgreeWhereKnown(const ResultRow& a, const ResultRow& b) {
  return std::ranges::all_of(KeysFoundByRunning(), [&](const std::string& key) {
    return a.At(key).index() == 0 || b.At(key).index() == 0 || a.At(key) == b.At(key);
  });
}

bool IsNewer(const ResultRow& a, const ResultRow& b) {
  constexpr std::array kAge = {"measured_at", "result_id"};
  return a.Select(kAge) > b.Select(kAge);
}

Setbacks::Setbacks(const std::vector<ResultRow>& rows) {
  for (const ResultRow& row : rows) {
    if (!Stands(row) && row.Text("status") != "cancelled")
      by_case_[CaseOnDevice(row)].push_back(row);
  }
}

Columns Setbacks::columns() {
  return Union(CaseColumns(), {"warps", "device_id", "device_name", "device_kind", "backend",
                               "sweep_id", "result_id", "measured_at", "status", "flags"});
}

ResultRow Setbacks::Marked(const ResultRow& row) const {
  if (by_case_.empty() || !row.ok()) return row;
  const auto found = by_case_.find(CaseOnDevice(row));
  // A sweep runs a case once, so its own failures are of other cases.
  const auto came_after = [&](const ResultRow& setback) {
    return IsNewer(setback, row) && AgreeWhereKnown(setback, row) &&
           (!row.own() || setback.At("sweep_id") != row.At("sweep_id"));
  };
  if (found == by_case_.end() || std::ranges::none_of(found->second, came_after)) return row;
  const std::string flags = row.Text("flags");
  return row.With("flags", kFailedSinceFlag + (flags.empty() ? "" : "," + flags));
}

}  // namespace ridgeline
