// llama-batched-bench's tables and JSON lines. Each of its rows is a prefill and a decode.

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include <regex>

#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "coordinator/import/text_table.h"

namespace ridgeline {
namespace {

// `test` has the names of the JSON.
void AddBatchedTest(const Fields& test, ForeignFile& file) {
  const int64_t prompt = test.Whole("pp", 0);
  const int64_t steps = test.Whole("tg", 0);
  const int64_t batch = test.Whole("pl", 1);
  // One prompt is then computed, and copied.
  const bool shared = test.Text("is_pp_shared") == "1" ||
                      (batch > 1 && prompt > 0 && test.Whole("n_kv", 0) == prompt + batch * steps);
  ForeignRow both{.line = test.line};
  if (test.Text("n_gpu_layers") == "0")
    both.cells.insert({{"backend", "cpu"}, {"device_kind", "cpu"}});
  for (const auto& [name, usual] : {std::pair("n_batch", "2048"), std::pair("n_ubatch", "512"),
                                    std::pair("flash_attn", "-1"), std::pair("is_tg_separate", "0"),
                                    std::pair("n_threads", ""), std::pair("n_gpu_layers", "")}) {
    if (!test.Has(name)) continue;
    both.settings[name] = test.Text(name);
    if (*usual != '\0' && test.Text(name) != usual) NameSetting(both, name, test.Text(name));
  }
  if (both.cells.contains("backend") && test.Has("n_threads"))
    both.cells["threads"] = test.Whole("n_threads", 1);
  if (shared) NameSetting(both, "is_pp_shared", "1");

  const auto add = [&](const char* phase, const char* rate_name, int64_t sequences,
                       int64_t tokens) -> ForeignRow& {
    // The rate has more digits than the time.
    const double rate = test.Positive(rate_name);
    ForeignRow& row = file.rows.emplace_back(both);
    row.cells.insert({{"phase", phase},
                      {"sequence_length", prompt},
                      {"batch_size", sequences},
                      {"tokens_per_sec", rate},
                      {"latency_mean_s", static_cast<double>(sequences) * tokens / rate}});
    row.evidence = absl::StrCat(steps, " ", batch);
    return row;
  };
  if (prompt > 0) add("prefill", "speed_pp", shared ? 1 : batch, prompt);
  if (steps > 0) add("decode", "speed_tg", batch, 1).cells["new_tokens"] = steps;
}

// By the line: as "n_kv_max = 2048, n_batch = 2048, …", which precedes each table.
std::map<int64_t, std::map<std::string, std::string>> SettingsLines(std::string_view text) {
  static const std::regex setting(R"((\w+) = (-?\d+))");
  std::map<int64_t, std::map<std::string, std::string>> lines;
  int64_t number = 0;
  for (const std::string_view whole : absl::StrSplit(text, '\n')) {
    ++number;
    if (!absl::StrContains(whole, "n_kv_max = ")) continue;
    const std::string line(whole.substr(0, 400));
    for (std::sregex_iterator found(line.begin(), line.end(), setting), end; found != end; ++found)
      lines[number][found->str(1)] = found->str(2);
  }
  return lines;
}

}  // namespace

std::optional<ForeignFile> ReadBatchedBenchTable(std::string_view text) {
  const auto table = FindTable(text, {"pp", "tg", "b", "n_kv", "s_pp_t/s", "s_tg_t/s"});
  if (!table) return std::nullopt;
  const auto settings = SettingsLines(text);
  ForeignFile file{
      .source = "llama-batched-bench", .passed_over = table->passed_over, .tables = table->headers};
  for (Fields row : table->rows) {
    for (const auto& [heading, name] : {std::pair("b", "pl"), std::pair("s_pp_t/s", "speed_pp"),
                                        std::pair("s_tg_t/s", "speed_tg")}) {
      if (row.Has(heading)) row.values[name] = row.Text(heading);
    }
    if (const auto after = settings.upper_bound(row.line); after != settings.begin())
      row.values.insert(std::prev(after)->second.begin(), std::prev(after)->second.end());
    AddBatchedTest(row, file);
  }
  return file;
}

bool IsBatchedBenchTest(const nlohmann::json& object) {
  return object.contains("speed_tg") && object.contains("pl");
}

ForeignFile ReadBatchedBenchJson(const JsonObjects& tests) {
  ForeignFile file{.source = "llama-batched-bench"};
  for (const auto& [line, object] : tests) {
    Fields test{.line = line};
    for (const auto& [name, value] : object.items()) test.values[name] = value.dump();
    AddBatchedTest(test, file);
  }
  return file;
}

}  // namespace ridgeline
