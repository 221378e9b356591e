#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace ridgeline {

// A JSON object, by the line that it starts on.
using JsonObjects = std::vector<std::pair<int64_t, nlohmann::json>>;

// The objects of a JSON file, array or JSON lines, among any log lines. llama-bench leaves its
// array open when it fails, and what it had finished is good. Python's bare Infinity becomes "inf",
// and its NaN null. Throws LineError.
JsonObjects FindObjects(std::string_view text, std::vector<std::string>& notes);

}  // namespace ridgeline
