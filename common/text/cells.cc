#include "common/text/cells.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

namespace ridgeline {

std::optional<std::vector<std::string>> SplitCells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (quoted && line.substr(i).starts_with("\"\"")) {
      cells.back() += line[i++];
    } else if (line[i] == '"' && (quoted || absl::StripAsciiWhitespace(cells.back()).empty())) {
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
    }
  }
  for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
  return quoted ? std::nullopt : std::optional(cells);
}

std::vector<std::map<std::string, std::string>> RowsOfOwnCsv(std::string_view text) {
  std::vector<std::string> headings;
  std::vector<std::map<std::string, std::string>> rows;
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (line.starts_with('#')) continue;
    std::vector<std::string> cells = SplitCells(line, ',').value();
    if (headings.empty()) {
      headings = std::move(cells);
      continue;
    }
    rows.emplace_back();
    for (size_t i = 0; i < headings.size(); ++i) rows.back()[headings[i]] = cells.at(i);
  }
  return rows;
}

}  // namespace ridgeline
