// The times that `ollama run --verbose` prints after each answer.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "coordinator/import/formats.h"

namespace ridgeline {

std::optional<ForeignFile> ReadOllamaTimes(std::string_view text) {
  std::vector<Fields> answers;
  int64_t number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    if (name == "total duration") answers.push_back({.line = number});
    if (answers.empty() || !(name.starts_with("eval ") || name.starts_with("prompt eval ")))
      continue;
    const std::string_view figure = absl::StripAsciiWhitespace(parts.second);
    answers.back().values.emplace(name, figure.substr(0, figure.find(' ')));
  }
  if (answers.empty()) return std::nullopt;
  ForeignFile file{.source = "ollama-verbose"};
  for (const Fields& answer : answers) {
    const int64_t prompt = answer.Whole("prompt eval count", 1);
    const auto add = [&](const char* phase, double rate, int64_t tokens) -> ForeignRow& {
      return file.rows.emplace_back(
          ForeignRow{.line = answer.line,
                     .cells = {{"phase", phase},
                               {"sequence_length", prompt},
                               {"batch_size", int64_t{1}},
                               {"tokens_per_sec", rate},
                               {"latency_mean_s", static_cast<double>(tokens) / rate}}});
    };
    // It counts a prompt's cached tokens too, and not their time.
    add("prefill", answer.Positive("prompt eval rate"), prompt).flags.emplace_back("maybe-cached");
    if (answer.Has("eval rate"))
      add("decode", answer.Positive("eval rate"), 1).cells["new_tokens"] =
          answer.Whole("eval count", 1);
  }
  return file;
}

}  // namespace ridgeline
