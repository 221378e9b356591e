#include "engines/support/llama_log.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include <absl/strings/str_join.h>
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

std::optional<std::string> UnusedInstructions(const std::string& log) {
  const auto lines = FindInLines(log, "system_info: .*");
  if (lines.empty()) return std::nullopt;
  const auto lacks = [&](const char* name) {
    return !absl::StrContains(lines[0][0], Concat(" ", name, " = 1"));
  };
  std::vector<std::string_view> unused;
  if (__builtin_cpu_supports("avx2") && lacks("AVX2")) unused.emplace_back("AVX2");
  if (__builtin_cpu_supports("avx512f") && lacks("AVX512")) unused.emplace_back("AVX-512");
  return absl::StrJoin(unused, " and ");
}

}  // namespace ridgeline
