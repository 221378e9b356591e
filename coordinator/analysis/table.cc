#include "coordinator/analysis/table.h"

#include <absl/strings/str_cat.h>

#include "common/system/status.h"
#include "common/text/spelling.h"

namespace ridgeline {

absl::Status CheckColumnOf(const Table& table, const std::string& name) {
  if (std::ranges::count(table.columns, name) > 0) return absl::OkStatus();
  const std::vector<std::string_view> names(table.columns.begin(), table.columns.end());
  return absl::InvalidArgumentError("there is no column '" + name + "'; " +
                                    SuggestSpelling(name, names));
}

absl::Status SortTable(Table& table, std::vector<v1::SortKey> keys) {
  if (table.columns.front() == "league") keys.emplace(keys.begin())->set_column("league");
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    RETURN_IF_ERROR(CheckColumnOf(table, key->column()));
    const size_t at = std::ranges::find(table.columns, key->column()) - table.columns.begin();
    const auto unknown =
        std::ranges::count_if(table.rows, [&](const auto& row) { return row[at].index() == 0; });
    if (unknown > 0) {
      table.notes.push_back(unknown == std::ssize(table.rows)
                                ? absl::StrCat("warning: no row has ", key->column(),
                                               ", so the order says nothing about it.")
                                : absl::StrCat("warning: ", key->column(), " is unknown in ",
                                               unknown, " of ", table.rows.size(),
                                               " rows, which come last whatever it would be."));
    }
    std::ranges::stable_sort(table.rows, [&](const auto& a, const auto& b) {
      if (a[at].index() == 0 || b[at].index() == 0) return a[at].index() > b[at].index();
      return key->descending() ? b[at] < a[at] : a[at] < b[at];
    });
  }
  for (size_t i = 0; table.columns.at(1) == "rank" && i < table.rows.size(); ++i) {
    if (table.rows[i][1].index() == 0) continue;  // Its league has no figures.
    const bool leads = i == 0 || table.rows[i][0] != table.rows[i - 1][0];
    table.rows[i][1] = leads ? 1 : std::get<int64_t>(table.rows[i - 1][1]) + 1;
  }
  return absl::OkStatus();
}

}  // namespace ridgeline
