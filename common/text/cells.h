#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

// The trimmed cells of one line of CSV or the like. Nothing if a quote is left open.
std::optional<std::vector<std::string>> SplitCells(std::string_view line, char separator);

// The rows of a well-formed table of Ridgeline's own, each by its headings. Lines that start with
// "#" are comments.
std::vector<std::map<std::string, std::string>> RowsOfOwnCsv(std::string_view text);

}  // namespace ridgeline
