// llama-sweep-bench's table and JSON lines. Each of its rows is a prefill and a decode at one
// depth.

#include <nlohmann/json.hpp>

#include "coordinator/import/formats.h"

namespace ridgeline {
namespace {

constexpr const char* kSweepBenchSource = "llama-sweep-bench";

// `test` has the names of the JSON. Both phases start from the same depth.
void AddSweptTest(const Fields& test, ForeignFile& file) {
  const int64_t depth = test.Whole("n_kv", 0);
  const int64_t prompt = test.Whole("pp", 1);
  ForeignRow both{.line = test.line, .cells = {{"batch_size", int64_t{1}}}};
  for (const char* name : {"n_batch", "n_ubatch", "flash_attn", "n_gpu_layers", "n_threads"}) {
    if (test.Has(name)) both.settings[name] = test.Text(name);
  }
  const auto add = [&](const char* phase, const char* rate_name, int64_t tokens,
                       std::map<std::string, Cell> lengths) {
    const double rate = test.Positive(rate_name);
    ForeignRow& row = file.rows.emplace_back(both);
    row.cells.merge(lengths);
    row.cells.insert({{"phase", phase},
                      {"tokens_per_sec", rate},
                      {"latency_mean_s", static_cast<double>(tokens) / rate}});
  };
  add("prefill", "speed_pp", prompt,
      {{"sequence_length", prompt}, {"cached_tokens", CountOrNull(depth)}});
  add("decode", "speed_tg", 1, {{"sequence_length", depth}, {"new_tokens", test.Whole("tg", 1)}});
}

}  // namespace

std::optional<ForeignFile> ReadSweepBenchTable(std::string_view text) {
  const auto table = FindTable(text, {"pp", "tg", "n_kv", "s_pp_t/s", "s_tg_t/s"}, "b");
  if (!table) return std::nullopt;
  ForeignFile file{
      .source = kSweepBenchSource, .passed_over = table->passed_over, .tables = table->headers};
  for (Fields row : table->rows) {
    for (const auto& [heading, name] :
         {std::pair("s_pp_t/s", "speed_pp"), {"s_tg_t/s", "speed_tg"}}) {
      if (row.Has(heading)) row.values[name] = row.Text(heading);
    }
    AddSweptTest(row, file);
  }
  return file;
}

bool IsSweepBenchTest(const nlohmann::json& object) {
  return object.contains("speed_tg") && object.contains("n_kv");
}

ForeignFile ReadSweepBenchJson(const JsonObjects& tests) {
  ForeignFile file{.source = kSweepBenchSource};
  for (const auto& [line, object] : tests) {
    Fields test{.line = line};
    for (const auto& [name, value] : object.items()) test.values[name] = value.dump();
    AddSweptTest(test, file);
  }
  return file;
}

}  // namespace ridgeline
