#include "common/process/last_words.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <regex>
#include <vector>

#include "common/text/secrets.h"

namespace ridgeline {
namespace {

constexpr size_t kKeptBytes = 32 << 10;
constexpr size_t kLongestLine = 400;
constexpr std::ptrdiff_t kLinesToSearch = 200;  // A stack trace may follow the cause.
constexpr std::ptrdiff_t kLastLines = 2;

// As llama.cpp's level, Python's last line of a traceback, and the words of many others.
bool NamesAnError(std::string_view line) {
  static const std::regex marks(
      R"(^[\d.]+ E |\w(Error|Exception): |\b([Ee]rror|FATAL|[Ff]atal|panic)\b ?:|GGML_(ASSERT|ABORT))"
      R"(|\.(c|cpp|cu):\d+: |what\(\): |out of memory)");
  return std::regex_search(line.begin(), line.end(), marks);
}

}  // namespace

void LastWords::Add(std::string_view text) {
  tail_ += text;
  if (tail_.size() <= 2 * kKeptBytes) return;
  // Between words, so that no part of a secret is left to be missed.
  tail_.erase(0, tail_.find_first_of(" \n", tail_.size() - kKeptBytes));
}

std::string LastWords::Text() const {
  std::vector<std::string_view> lines =
      absl::StrSplit(tail_, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
  lines.erase(lines.begin(), lines.end() - std::min(std::ssize(lines), kLinesToSearch));
  for (std::string_view& line : lines)
    line = WholeWords(absl::StripAsciiWhitespace(line), kLongestLine);
  const auto cause = std::ranges::find_if(lines, NamesAnError);
  const auto last = lines.end() - std::min(std::ssize(lines), kLastLines);
  std::vector<std::string_view> shown;
  if (cause != lines.end()) shown.push_back(*cause);
  shown.insert(shown.end(), cause != lines.end() ? std::max(last, cause + 1) : last, lines.end());
  return absl::StrJoin(shown, " | ");
}

}  // namespace ridgeline
