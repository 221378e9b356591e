#include "common/text/spelling.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

namespace ridgeline {
namespace {

// Counts insertions, deletions, substitutions and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

// A word that is cut short or runs on a little, or has a slip in up to a quarter of its letters.
bool IsNear(std::string_view word, std::string_view choice, size_t distance) {
  if (word.size() >= 3 && choice.starts_with(word)) return true;
  if (word.starts_with(choice) && distance <= 2) return true;
  return distance <= std::clamp<size_t>((std::max(word.size(), choice.size()) + 1) / 4, 1, 3) &&
         distance < word.size();
}

// Of a name that has a size or a version in it, as "llama-3.1-70b" has.
std::string DigitsOf(std::string_view name) {
  std::string digits;
  std::ranges::copy_if(name, std::back_inserter(digits), absl::ascii_isdigit);
  std::ranges::sort(digits);
  return digits;
}

// Other numbers name another thing, however alike the spelling is.
bool HasOtherNumbers(std::string_view word, std::string_view choice) {
  return !choice.starts_with(word) && !DigitsOf(word).empty() && DigitsOf(word) != DigitsOf(choice);
}

std::optional<std::string_view> NearestSpelling(std::string_view word,
                                                std::span<const std::string_view> choices) {
  const std::string lower = absl::AsciiStrToLower(word.substr(0, 64));
  std::optional<std::string_view> nearest;
  size_t least = 0;
  for (const std::string_view choice : choices) {
    const size_t distance = EditDistance(lower, choice);
    const bool close = IsNear(lower, choice, distance) && !HasOtherNumbers(lower, choice);
    if (close && (!nearest || distance < least)) {
      nearest = choice;
      least = distance;
    }
  }
  return nearest;
}

}  // namespace

bool IsSlipFor(std::string_view word, std::string_view intended) {
  return EditDistance(absl::AsciiStrToLower(word.substr(0, 64)), intended) <= 2;
}

std::string SuggestSpelling(std::string_view word, std::span<const std::string_view> choices) {
  // A word that is a whole part of some choices, as "gpu" is, is no slip of the keys.
  std::vector<std::string_view> meant;
  std::ranges::copy_if(choices, std::back_inserter(meant), [&](std::string_view choice) {
    const std::vector<std::string_view> parts = absl::StrSplit(choice, absl::ByAnyChar("-_"));
    return std::ranges::count(parts, absl::AsciiStrToLower(word)) > 0;
  });
  if (meant.empty() || meant.size() > 3) {
    const auto nearest = NearestSpelling(word, choices);
    meant.assign(nearest ? 1 : 0, nearest.value_or(""));
  }
  return absl::StrCat(
      meant.empty() ? "the" : "did you mean '" + absl::StrJoin(meant, "' or '") + "'? The",
      " choices are ", absl::StrJoin(choices, ", "));
}

std::string CanonicalPrecision(std::string_view word) {
  static const std::map<std::string, std::string> aliases = {
      {"float32", "fp32"}, {"f32", "fp32"},  {"float", "fp32"},    {"float16", "fp16"},
      {"f16", "fp16"},     {"half", "fp16"}, {"bfloat16", "bf16"}, {"tensorfloat32", "tf32"}};
  const std::string lower = absl::AsciiStrToLower(word);
  const auto alias = aliases.find(std::string(absl::StripPrefix(lower, "torch.")));
  return alias != aliases.end() ? alias->second : lower;
}

}  // namespace ridgeline
