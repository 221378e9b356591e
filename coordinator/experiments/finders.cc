#include "coordinator/experiments/finders.h"

#include <absl/strings/str_cat.h>

#include "common/text/text.h"
#include "coordinator/analysis/ratios.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/same_case.h"

namespace ridgeline::experiments {
namespace {

Columns SetupColumnsBut(std::string_view varied) {
  return Union({col::kWorkload}, Without(SetupColumns(), {std::string(varied)}));
}

}  // namespace

std::vector<Rows> SetupsVarying(const Rows& rows, std::string_view varied) {
  return GroupBy(rows, [columns = SetupColumnsBut(varied)](const ResultRow& row) {
    return CaseCells(row, columns);
  });
}

std::vector<Rows> LikeWork(const Rows& rows) {
  std::vector<Rows> groups = GroupRows(rows, WorkColumns());
  std::erase_if(groups, [](const Rows& group) { return group.size() < 2; });
  return groups;
}

std::string SetupWithout(const ResultRow& row, std::string_view varied) {
  const Columns columns = SetupColumnsBut(varied);
  return SetupText({ColumnIndex(columns), CaseCells(row, columns)});
}

double Speedup(const ResultRow& row, const ResultRow& base, Evidence& details) {
  if (const auto paired = RatioInTurns(details.LogRatiosOf(row, base))) return paired->value;
  return base.Number(col::kLatencyS).value_or(0) / row.Number(col::kLatencyS).value_or(0);
}

std::string SpeedupRange(const std::vector<Outcome>& outcomes,
                         const std::function<std::string(const Outcome&)>& each) {
  const auto [least, most] = std::ranges::minmax_element(outcomes, {}, &Outcome::value);
  const auto where = [&](const Outcome& outcome) {
    return absl::StrCat(" in ", WorkText(outcome.row), " (", each(outcome),
                        outcome.row.HasFlag("noisy") ? "; noisy)" : ")");
  };
  return absl::StrCat(Times(most->value), " as fast", where(*most),
                      least == most ? "" : ", down to " + Times(least->value) + where(*least));
}

}  // namespace ridgeline::experiments
