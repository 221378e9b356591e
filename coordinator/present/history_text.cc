#include "coordinator/present/history_text.h"

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "common/text/row_writer.h"
#include "common/text/text.h"
#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {

Table TableOfChanges(const LastingChanges& changes) {
  const Columns of_first =
      Union(Union({col::kDeviceId}, PairingColumns()),
            {col::kSource, col::kSweepId, col::kSweepName, col::kResultId, col::kMeasuredAt});
  Table table{
      .columns = Union(of_first, {"ratio", "ratio_low", "ratio_high", "ratio_now", "verdict",
                                  "before_result_id", "after_result_id", "changed"}),
      .detail = {col::kModelDigest, col::kQuantization, col::kResultId, "before_result_id",
                 "after_result_id", "changed"}};
  for (const LastingChange& lasting : changes) {
    const Change& change = lasting.change;
    std::vector<Cell>& cells = table.rows.emplace_back(lasting.first.Select(of_first));
    cells.insert(cells.end(), {change.ratio, change.interval.low, change.interval.high,
                               change.ratio_now, change.ratio > 1 ? "slower" : "faster",
                               lasting.before.At(col::kResultId), lasting.after.At(col::kResultId),
                               TextOrNull(absl::StrJoin(lasting.also_changed, "; "))});
  }
  return table;
}

std::string ChangeTables(const LastingChanges& changes) {
  const auto heading = [](const LastingChange& lasting) {
    return SetupText(lasting.first) + " on " + DeviceText(lasting.first);
  };
  const auto figure = [](double ratio) { return absl::StrFormat("%.3f", ratio); };
  std::string text;
  for (const LastingChanges& group :
       GroupBy(changes, [&](const auto& one) { return std::vector<Cell>{heading(one)}; })) {
    std::vector<std::vector<std::string>> rows;
    std::vector<std::string> causes;
    for (const LastingChange& lasting : group) {
      const Change& change = lasting.change;
      const std::string time = Printable(lasting.first.Text(col::kMeasuredAt));
      rows.push_back({WorkText(lasting.first), lasting.first.Text(col::kSweepId),
                      time.substr(0, 10), figure(change.ratio),
                      figure(change.interval.low) + "–" + figure(change.interval.high),
                      change.ratio > 1 ? "slower" : "faster", figure(change.ratio_now)});
      const std::string when =
          time.empty() ? "sweep " + lasting.first.Text(col::kSweepId) : time.substr(0, 10);
      for (const std::string& difference : lasting.also_changed)
        causes =
            Union(std::move(causes), {absl::StrCat("also changed by ", when, ", ", difference)});
    }
    text += Wrapped(heading(group.front())) +
            AlignedTable(
                {"case", "sweep", "first seen", "after/before", "95%", "verdict", "now/before"},
                rows, "  ");
    for (const std::string& cause : causes) text += Wrapped(cause, "  ");
    text += "\n";
  }
  return text;
}

std::string HistorySummary(const Histories& histories, const LastingChanges& changes,
                           double margin) {
  std::string text = absl::StrCat(
      changes.empty() ? "No lasting change" : Counted(std::ssize(changes), "lasting change"),
      " of over ", 100 * margin, "% in ", Counted(histories.size(), "case"), ".");
  if (const int64_t count = histories.CountShort()) {
    absl::StrAppend(&text, " A change needs ", kShortestLevel, " results before it and ",
                    kShortestLevel, " after, and there are too few of ", Counted(count, "case"),
                    ".");
  }
  return Wrapped(text);
}

}  // namespace ridgeline
