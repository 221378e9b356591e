#include "coordinator/import/text_table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>

#include "common/system/clock.h"
#include "common/text/cells.h"
#include "common/text/line_error.h"

namespace ridgeline {
namespace {

using Cells = std::vector<std::string>;

Cells AsHeadings(Cells cells) {
  for (std::string& cell : cells)
    cell = absl::StrReplaceAll(absl::AsciiStrToLower(cell),
                               {{" ", "_"}, {"-", "_"}, {"(", ""}, {")", ""}});
  return cells;
}

std::string WithoutSpacing(std::string_view text) {
  return absl::StrReplaceAll(text,
                             {{" ", ""}, {"'", ""}, {"’", ""}, {"\u202F", ""}, {"\u2009", ""}});
}

// As in "1.234": either a fraction or thousands.
bool IsAmbiguous(const std::string& number) {
  const size_t mark = number.find_first_of(".,");
  return mark >= 1 && mark <= 3 && number.size() == mark + 4 && number[0] != '0' &&
         std::ranges::count_if(number, absl::ascii_isdigit) + 1 == std::ssize(number);
}

// What a cell shows about the decimal mark, or 0.
char MarkShownBy(std::string_view cell) {
  const std::string number = WithoutSpacing(cell);
  const size_t last = number.find_last_of(".,");
  if (last == std::string::npos ||
      number.find_first_not_of("0123456789.,eE+-") != std::string::npos || IsAmbiguous(number))
    return 0;
  return std::ranges::count(number, number[last]) == 1 ? number[last] : '\0';
}

void SettleDecimalMark(std::vector<Fields>& rows, char separator) {
  std::set<char> marks;
  bool favours_point = separator == ',';
  for (const Fields& row : rows) {
    for (const auto& [name, text] : row.values) {
      marks.insert(MarkShownBy(text));
      const std::string number = WithoutSpacing(text);
      if (IsAmbiguous(number) && number.find(',') != std::string::npos) favours_point = false;
    }
  }
  marks.erase(0);
  for (Fields& row : rows) {
    row.decimal_mark = marks.size() == 1 ? *marks.begin() : '\0';
    row.favours_point = favours_point && marks.empty();
  }
}

// A mark that is not the decimal one must stand between groups of three digits.
std::optional<double> ParseNumber(std::string number, char decimal_mark) {
  const char group_mark = decimal_mark == ',' ? '.' : ',';
  for (size_t at = 0; (at = number.find(group_mark)) != std::string::npos; number.erase(at, 1)) {
    if (std::min(number.find_first_not_of("0123456789", at + 1), number.size()) != at + 4)
      return std::nullopt;
  }
  std::ranges::replace(number, ',', '.');
  double value = 0;
  return absl::SimpleAtod(number, &value) && std::isfinite(value) ? std::optional(value)
                                                                  : std::nullopt;
}

double NumberIn(const Fields& fields, const std::string& name, bool whole) {
  if (!fields.Has(name))
    throw LineError(fields.line, absl::StrCat(name, " is missing; fill it in, or remove the row"));
  const std::string number = WithoutSpacing(fields.Text(name));
  char mark = MarkShownBy(number);
  if (mark == 0 && IsAmbiguous(number) && (fields.decimal_mark != 0 || !whole)) {
    mark = fields.favours_point ? '.' : fields.decimal_mark;
    if (mark == 0)
      throw LineError(fields.line, absl::StrCat(name, " '", number,
                                                "' could be a fraction or thousands; save the file "
                                                "with more decimals, and no thousands separators"));
  }
  if (mark == 0) mark = number.find('.') != std::string::npos ? ',' : '.';  // It has only groups.
  if (const auto value = ParseNumber(number, mark)) return *value;
  throw LineError(fields.line, absl::StrCat(name, " '", fields.Text(name),
                                            "' is not a number; correct it, or remove the row"));
}

bool IsRule(const Cells& cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) {
    return cell.find_first_not_of("-:") == std::string::npos;
  });
}

bool HasAll(const Cells& headings, const std::vector<std::string>& required) {
  return std::ranges::all_of(
      required, [&](const std::string& name) { return std::ranges::count(headings, name) > 0; });
}

// In Markdown, a rule follows a table's headings. People put rules between rows of figures too.
bool HeadsMarkdown(const Cells& cells, std::string_view next_line) {
  const auto is_figure = [](const std::string& cell) { return absl::ascii_isdigit(cell[0]); };
  return next_line.find('-') != std::string_view::npos &&
         next_line.find_first_not_of("|-: \t") == std::string_view::npos &&
         std::ranges::none_of(cells, is_figure);
}

// Elsewhere, they follow an empty line and are all words.
bool HeadsPlainTable(const Cells& headings, std::string_view line_before, char separator) {
  const auto is_word = [](const std::string& cell) {
    return !cell.empty() &&
           cell.find_first_not_of("abcdefghijklmnopqrstuvwxyz_/0123456789") == std::string::npos &&
           !absl::ascii_isdigit(cell[0]);
  };
  return line_before.find_first_not_of(std::string{' ', separator}) == std::string_view::npos &&
         std::ranges::count_if(headings, is_word) >= 3 &&
         std::ranges::all_of(
             headings, [&](const std::string& cell) { return cell.empty() || is_word(cell); });
}

TextTable RowsUnder(const std::vector<std::string_view>& lines, size_t header, char separator,
                    const std::function<bool(const Cells&)>& is_wanted) {
  Cells headings = AsHeadings(*SplitCells(lines[header], separator));
  const std::string first_heading =
      *std::ranges::find_if(headings, [](const std::string& heading) { return !heading.empty(); });
  TextTable table{.headers = {static_cast<int64_t>(header) + 1}};
  bool wanted = true;
  for (size_t i = header + 1; i < lines.size(); ++i) {
    Fields row{.line = static_cast<int64_t>(i) + 1};
    // Logs stand between the rows of a Markdown table.
    if (separator == '|' && !absl::StripLeadingAsciiWhitespace(lines[i]).starts_with('|')) continue;
    // And a Markdown table may follow one of another form.
    if (separator != '|' && lines[i].starts_with('|')) {
      if (std::exchange(wanted, false)) table.passed_over.insert(row.line);
      continue;
    }
    const std::optional<Cells> cells = SplitCells(lines[i], separator);
    if (!cells) throw LineError(row.line, "a quote is not closed; is the file cut short?");
    if (IsRule(*cells)) continue;
    // Another run's table may follow, with other columns.
    const bool heads_table = separator == '|'
                                 ? i + 1 < lines.size() && HeadsMarkdown(*cells, lines[i + 1])
                                 : HeadsPlainTable(AsHeadings(*cells), lines[i - 1], separator);
    if (heads_table || std::ranges::count(AsHeadings(*cells), first_heading) > 0) {
      headings = AsHeadings(*cells);
      wanted = !heads_table || is_wanted(headings);
      (wanted ? table.headers : table.passed_over).insert(row.line);
      continue;
    }
    if (!wanted) continue;
    for (size_t column = 0; column < cells->size(); ++column) {
      if ((*cells)[column].empty()) continue;
      if (column >= headings.size())
        throw LineError(row.line,
                        "it has more cells than there are headings; quote any that holds the "
                        "separator, as a decimal comma does");
      if (!headings[column].empty() &&
          !row.values.emplace(headings[column], (*cells)[column]).second) {
        throw LineError(row.line,
                        absl::StrCat("two columns are headed ", headings[column], "; remove one"));
      }
    }
    table.rows.push_back(std::move(row));
  }
  SettleDecimalMark(table.rows, separator);
  return table;
}

}  // namespace

std::string Fields::Text(const std::string& name) const { return Has(name) ? values.at(name) : ""; }

double Fields::Positive(const std::string& name) const {
  const double value = NumberIn(*this, name, /*whole=*/false);
  if (value > 0) return value;
  throw LineError(line,
                  absl::StrCat(name, " (", Text(name),
                               ") must be above zero; was it rounded? Import the original file"));
}

double Fields::Amount(const std::string& name) const {
  return NumberIn(*this, name, /*whole=*/false) == 0 ? 0 : Positive(name);
}

int64_t Fields::Whole(const std::string& name, int64_t least) const {
  const double value = NumberIn(*this, name, /*whole=*/true);
  if (value >= least && value < 1e15 && value == std::floor(value))
    return static_cast<int64_t>(value);
  throw LineError(line, absl::StrCat(name, " (", Text(name), ") must be a whole number from ",
                                     least, " up; correct it"));
}

std::string Fields::Time(const std::string& name) const {
  for (const char* format : {absl::RFC3339_full, "%Y-%m-%d %H:%M:%E*S%Ez", "%Y-%m-%d%ET%H:%M:%E*S",
                             "%Y-%m-%d %H:%M:%E*S", "%Y-%m-%d"}) {
    absl::Time time;
    if (absl::ParseTime(format, Text(name), &time, nullptr) && time > absl::InfinitePast() &&
        time < absl::InfiniteFuture())
      return FormatUtc(time);
  }
  throw LineError(line, name, " '", Text(name),
                  "' is not as in 2026-01-31T09:00:00Z; import the original file");
}

std::optional<TextTable> FindTable(std::string_view text, const std::vector<std::string>& required,
                                   const std::string& unless) {
  return FindTable(text, [&](const Headings& headings) {
    return HasAll(headings, required) && (unless.empty() || !HasAll(headings, {unless}));
  });
}

std::optional<TextTable> FindTable(std::string_view text,
                                   const std::function<bool(const Headings&)>& is_wanted) {
  constexpr size_t kLongestPreamble = 2000;
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  for (size_t i = 0; i < std::min(lines.size(), kLongestPreamble); ++i) {
    for (const char separator : {',', ';', '\t', '|'}) {
      const Cells headings = AsHeadings(SplitCells(lines[i], separator).value_or(Cells()));
      if (is_wanted(headings)) return RowsUnder(lines, i, separator, is_wanted);
    }
  }
  return std::nullopt;
}

}  // namespace ridgeline
