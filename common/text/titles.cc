#include "common/text/titles.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <map>

#include "measure/column.h"

namespace ridgeline {

std::string TitleOf(const std::string& column) {
  const Column* const known = FindColumn(column);
  if (known != nullptr && !known->title.empty()) return std::string(known->title);
  if (column.empty() || column.front() == '_' ||
      column.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos)
    return column;
  static const std::pair<std::string_view, std::string_view> kUnits[] = {
      {"_tokens_per_sec", "tokens/s"},
      {"_gflops_per_sec", "GFLOP/s"},
      {"_gbytes_per_sec", "GB/s"},
      {"_bytes", "B"},
      {"_s", "s"},
      {"_w", "W"}};
  static const std::map<std::string, std::string> kSpellings = {
      {"ttft", "TTFT"},        {"tpot", "TPOT"},       {"itl", "ITL"},   {"kv", "KV"},
      {"gpu", "GPU"},          {"id", "ID"},           {"a", "A"},       {"b", "B"},
      {"sec", "second"},       {"flops", "FLOPs"},     {"low", "(low)"}, {"high", "(high)"},
      {"backend", "back end"}, {"speedup", "speed-up"}};
  std::string_view name = column;
  std::string_view unit;
  for (const auto& [suffix, meant] : kUnits) {
    if (unit.empty() && absl::ConsumeSuffix(&name, suffix)) unit = meant;
  }
  std::vector<std::string> words = absl::StrSplit(name, '_');
  for (std::string& word : words) {
    if (kSpellings.contains(word)) word = kSpellings.at(word);
  }
  std::string title = absl::StrJoin(words, " ");
  title[0] = absl::ascii_toupper(title[0]);
  if (unit.empty()) return title;
  if (title.ends_with(')')) return absl::StrCat(title.substr(0, title.size() - 1), ", ", unit, ")");
  return absl::StrCat(title, " (", unit, ")");
}

}  // namespace ridgeline
