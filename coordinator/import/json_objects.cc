#include "coordinator/import/json_objects.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/text/line_error.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

// The length of the object that `text` starts with, or 0 if it never ends.
size_t ObjectLength(std::string_view text, int64_t line) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (quoted && text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && (text[i] == '{' || text[i] == '[') && ++depth > 64) {
      throw LineError(line, "the JSON is nested too deeply to be a benchmark's");
    } else if (!quoted && (text[i] == '}' || text[i] == ']') && --depth == 0) {
      return i + 1;
    }
  }
  return 0;
}

// Python's json module writes these words for numbers that JSON lacks.
std::string WithoutPythonNumbers(std::string_view text) {
  std::string json;
  bool quoted = false;
  while (!text.empty()) {
    if (!quoted && absl::ConsumePrefix(&text, "NaN")) {
      json += "null";
    } else if (!quoted && absl::ConsumePrefix(&text, "Infinity")) {
      json += "\"inf\"";
    } else if (!quoted && absl::ConsumePrefix(&text, "-Infinity")) {
      json += "\"-inf\"";
    } else {
      const std::string_view next = text.substr(0, quoted && text[0] == '\\' ? 2 : 1);
      if (next == "\"") quoted = !quoted;
      json += next;
      text.remove_prefix(next.size());
    }
  }
  return json;
}

nlohmann::json ParseObject(std::string_view text, int64_t line) {
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte);
    throw LineError(line + std::ranges::count(before, '\n'), "this is not JSON, at the end of '",
                    ValidUtf8(before.substr(before.size() - std::min<size_t>(before.size(), 40))),
                    "'; mend it");
  } catch (const nlohmann::json::exception&) {
    throw LineError(line, "the JSON object that starts here has too large a number; mend it");
  }
}

}  // namespace

JsonObjects FindObjects(std::string_view text, std::vector<std::string>& notes) {
  JsonObjects objects;
  int64_t line = 1;
  int64_t skipped = 0;
  bool in_array = false;
  for (size_t length = 0; !text.empty();
       line += std::ranges::count(text.substr(0, length), '\n'), text.remove_prefix(length)) {
    length = std::min(text.find_first_not_of(" \t\n[],"), text.size());
    in_array = in_array || text.substr(0, length).find('[') != std::string_view::npos;
    if (length > 0) continue;
    if (text[0] != '{') {
      length = std::min(text.find('\n'), text.size());
      if (text.substr(0, length).find("\"avg_ts\"") != std::string_view::npos)
        throw LineError(line, "a test is mixed up with other output; mend the line, or remove it");
      ++skipped;
      continue;
    }
    length = ObjectLength(text, line);
    if (length == 0 && in_array && !objects.empty() &&
        text.find('{', 1) == std::string_view::npos) {
      notes.push_back(
          absl::StrCat("the test from line ", line, " on is cut short, and was left out"));
      break;
    }
    if (length == 0)
      throw LineError(line, "the JSON object that starts here is cut short; mend it, or remove it");
    objects.emplace_back(line, ParseObject(WithoutPythonNumbers(text.substr(0, length)), line));
  }
  if (skipped > 0) notes.push_back("skipped " + Counted(skipped, "log line"));
  return objects;
}

}  // namespace ridgeline
