#include "coordinator/commands/filters.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <set>

#include "common/system/status.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/analysis/table.h"
#include "measure/columns.h"
#include "measure/keys.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

std::string StoredSpelling(const std::string& column, std::string_view typed) {
  static const std::set<std::string> lower_case = {col::kStatus,     col::kBackend, col::kVendor,
                                                   col::kDeviceKind, col::kRoof,    col::kBound,
                                                   col::kFlags};
  const Key* const key = FindKey(column);
  const NamedModel* named = column == col::kModel ? FindNamedModel(typed) : nullptr;
  if (named != nullptr) return std::string(named->name);
  if (column == col::kPrecision) return CanonicalPrecision(typed);
  const bool is_word = lower_case.contains(column) || (key != nullptr && !key->words.empty());
  return ValidUtf8(is_word ? absl::AsciiStrToLower(typed) : typed);
}

// A whole day as `--until` includes that day.
absl::StatusOr<std::string> ParseMoment(const std::string& text, absl::Time now, bool end_of_day) {
  absl::Time time;
  if (absl::ParseTime("%Y-%m-%d", text, &time, nullptr)) {
    return FormatUtc(time + absl::Hours(end_of_day ? 24 : 0));
  }
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d%ET%H:%M:%E*S", "%Y-%m-%d %H:%M:%E*S",
                             "%Y-%m-%d%ET%H:%M", "%Y-%m-%d %H:%M"}) {
    if (absl::ParseTime(format, text, &time, nullptr)) return FormatUtc(time);
  }
  if (const auto age = ParseSpan(text)) return FormatUtc(now - *age);
  return absl::InvalidArgumentError(
      "'" + text + "' is not a time; write 2026-01-31, 2026-01-31T09:00 (UTC), or an age: 2h, 7d");
}

}  // namespace

absl::Status CheckColumn(const std::string& name) { return CheckColumnOf({ColumnNames()}, name); }

absl::StatusOr<FilterFlags> ParseSelection(const std::string& text) {
  FilterFlags selection;
  if (text.find('=') == std::string::npos || text.starts_with('=')) {
    selection.sweeps = {text};
    return selection;
  }
  std::string* value = nullptr;
  for (const std::string_view part : absl::StrSplit(text, ',')) {
    const size_t equals = part.find('=');
    if (equals == std::string_view::npos && value != nullptr) {
      absl::StrAppend(value, ",", part);
      continue;
    }
    const std::string column = absl::StrReplaceAll(part.substr(0, equals), {{"-", "_"}});
    const std::string rest(part.substr(equals + 1));
    if (column == "tag") {
      const size_t inner = rest.find('=');
      if (inner == std::string::npos)
        return absl::InvalidArgumentError("'" + text + "' names no tag; write tag=KEY=VALUE");
      value = &(selection.tags[rest.substr(0, inner)] = rest.substr(inner + 1));
      continue;
    }
    if (column != "sweep") RETURN_IF_ERROR(CheckColumn(column));
    value = &(column == "sweep" ? selection.sweeps : selection.columns[column]).emplace_back(rest);
  }
  return selection;
}

absl::StatusOr<std::optional<Pins>> FetchPins(const ResultSource& source,
                                              const std::string& relative_to) {
  if (relative_to.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const FilterFlags selection, ParseSelection(relative_to));
  if (selection.columns.empty()) {
    return absl::InvalidArgumentError("--relative-to " + relative_to +
                                      " names no set-up; write COLUMN=VALUE, as in kernels=plain");
  }
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(selection));
  return Pins::Fetch(source, filter);
}

absl::StatusOr<v1::ResultFilter> BuildFilter(const FilterFlags& flags, absl::Time now) {
  v1::ResultFilter filter;
  for (const auto& [column, lists] : flags.columns) {
    if (lists.empty()) continue;
    RETURN_IF_ERROR(CheckColumn(column));
    v1::ColumnFilter& test = *filter.add_columns();
    test.set_column(column);
    for (const std::string& list : lists) {
      for (const std::string_view value : absl::StrSplit(list, ',')) {
        test.add_values(StoredSpelling(column, absl::StripAsciiWhitespace(value)));
        // An imported row may have a published model under any of its names.
        if (column == col::kModel) test.add_values(ValidUtf8(absl::StripAsciiWhitespace(value)));
      }
      // The commas may be part of one name.
      const bool has_comma = list.find(',') != std::string::npos;
      if (has_comma && !FindColumn(column)->is_numeric()) test.add_values(ValidUtf8(list));
    }
  }
  for (const std::string& list : flags.sweeps) {
    for (const std::string_view sweep : absl::StrSplit(list, ','))
      filter.add_sweeps(ValidUtf8(sweep));
  }
  filter.mutable_labels()->insert(flags.labels.begin(), flags.labels.end());
  for (const auto& [key, value] : flags.tags)
    (*filter.mutable_tags())[ValidUtf8(key)] = ValidUtf8(value);
  if (!flags.since.empty()) {
    ASSIGN_OR_RETURN(*filter.mutable_since(), ParseMoment(flags.since, now, /*end_of_day=*/false));
  }
  if (!flags.until.empty()) {
    ASSIGN_OR_RETURN(*filter.mutable_until(), ParseMoment(flags.until, now, /*end_of_day=*/true));
  }
  return filter;
}

}  // namespace ridgeline
