#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

// The trimmed cells of one line of CSV or the like. Nothing if a quote is left open.
std::optional<std::vector<std::string>> SplitCells(std::string_view line, char separator);

}  // namespace ridgeline
