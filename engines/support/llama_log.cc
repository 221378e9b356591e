#include "engines/support/llama_log.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <regex>

#include "model/error.h"

namespace ridgeline {

std::vector<std::vector<std::string>> FindInLines(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  std::vector<std::vector<std::string>> found;
  for (const std::string_view whole : absl::StrSplit(text, '\n')) {
    const std::string line(whole.substr(0, 600));
    if (std::smatch groups; std::regex_search(line, groups, expression))
      found.emplace_back(groups.begin(), groups.end());
  }
  return found;
}

bool LacksInstructions(const std::string& log) {
  const auto lines = FindInLines(log, "system_info: .*");
  if (lines.empty()) return false;
  const auto lacks = [&](const char* name) {
    return !absl::StrContains(lines[0][0], Concat(" ", name, " = 1"));
  };
  return (__builtin_cpu_supports("avx2") && lacks("AVX2")) ||
         (__builtin_cpu_supports("avx512f") && lacks("AVX512"));
}

}  // namespace ridgeline
