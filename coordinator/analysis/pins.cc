#include "coordinator/analysis/pins.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/system/status.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {

absl::StatusOr<Pins> Pins::Fetch(const ResultSource& source, const v1::ResultFilter& selection) {
  v1::QueryResultsRequest request = GoodResultsOf(
      selection, Union({col::kResultId, col::kTurnGroup, col::kWorkload}, SetupColumns()));
  RequireOneOf(*request.mutable_filter(), col::kTurnGroup, {"*"});
  Pins pins;
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    pins.by_turn_group_[row.Text(col::kTurnGroup)].push_back(row);
    return absl::OkStatus();
  }));
  if (!pins.by_turn_group_.empty()) return pins;
  return absl::FailedPreconditionError(
      "--relative-to matches no result that took turns with another; name a set-up that the sweeps "
      "hold beside the others, as in kernels=plain");
}

Rows Pins::Beside(const Rows& rows) const {
  Rows pins;
  for (const Rows& turns : GroupRows(rows, {col::kTurnGroup})) {
    const auto group = by_turn_group_.find(turns.front().Text(col::kTurnGroup));
    if (group != by_turn_group_.end())
      pins.insert(pins.end(), group->second.begin(), group->second.end());
  }
  return pins;
}

bool Pins::Contains(const ResultRow& row) const {
  const auto group = by_turn_group_.find(row.Text(col::kTurnGroup));
  return group != by_turn_group_.end() &&
         std::ranges::any_of(group->second, [&](const ResultRow& pin) {
           return pin.At(col::kResultId) == row.At(col::kResultId);
         });
}

absl::StatusOr<const ResultRow*> Pins::For(const ResultRow& row) const {
  const auto group = by_turn_group_.find(row.Text(col::kTurnGroup));
  if (group == by_turn_group_.end()) return nullptr;
  const auto likeness = [&](const ResultRow& pin) {
    static const Columns columns = SetupColumns();
    return std::ranges::count_if(
        columns, [&](const std::string& column) { return pin.At(column) == row.At(column); });
  };
  const ResultRow& best = *std::ranges::max_element(group->second, {}, likeness);
  for (const ResultRow& other : group->second) {
    if (&other == &best || likeness(other) < likeness(best)) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "--relative-to is ambiguous: both (", SetupText(best), ") and (", SetupText(other),
        ") took turns with (", SetupText(row), "); add another COLUMN=VALUE after a comma"));
  }
  return &best;
}

const Columns& Pins::LastingColumns() {
  // It tells how the engine computed, and not what was asked of it.
  static const Columns columns = Without(SetupColumns(), {col::kQuantization});
  return columns;
}

absl::StatusOr<std::string> Pins::UnlikeIn(const Rows& rows) const {
  const ResultRow* first = nullptr;
  for (const ResultRow& row : rows) {
    ASSIGN_OR_RETURN(const ResultRow* const pin, For(row));
    if (pin == nullptr) continue;
    if (first == nullptr) first = pin;
    for (const std::string& column : LastingColumns()) {
      if (pin->At(column) != first->At(column)) return column;
    }
  }
  return "";
}

}  // namespace ridgeline
