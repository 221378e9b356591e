#include "coordinator/analysis/budget.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "common/system/clock.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {
namespace {

// Nothing if that is unknown.
std::optional<bool> Keeps(const ResultRow& row, const Budget& budget) {
  if (row.Count("failed_requests") > 0 || row.HasFlag(kOverloadedFlag)) return false;
  std::optional<bool> kept = true;
  for (const auto& [column, seconds] : budget) {
    const std::optional<double> measured = row.Number(column);
    if (measured > seconds) return false;
    if (!measured) kept.reset();
  }
  return kept;
}

}  // namespace

absl::StatusOr<Budget> ParseBudget(const std::string& text) {
  static const std::map<std::string_view, std::string> columns = {
      {"median", "latency_s"},    {"p50", "latency_s"},       {"mean", "latency_mean_s"},
      {"p90", "latency_p90_s"},   {"p99", "latency_p99_s"},   {"high", "latency_high_s"},
      {"ttft", "ttft_s"},         {"ttft_p99", "ttft_p99_s"}, {"tpot", "tpot_s"},
      {"tpot_p99", "tpot_p99_s"}, {"itl_p99", "itl_p99_s"}};
  Budget budget;
  for (std::string_view part : absl::StrSplit(text, ',')) {
    part = absl::StripAsciiWhitespace(part);
    const size_t equals = part.find('=');
    const std::string statistic =
        equals == std::string::npos ? "median" : absl::AsciiStrToLower(part.substr(0, equals));
    if (!columns.contains(statistic)) {
      std::vector<std::string_view> names;
      names.reserve(columns.size());
      for (const auto& [name, column] : columns) names.push_back(name);
      return absl::InvalidArgumentError("--budget has the unknown statistic '" + statistic + "'; " +
                                        SuggestSpelling(statistic, names));
    }
    const std::optional<absl::Duration> limit = ParseSpan(part.substr(equals + 1));
    if (!limit || *limit <= absl::ZeroDuration())
      return absl::InvalidArgumentError("--budget " + text +
                                        " needs a time with its unit, as in 100ms or p99=0.5s");
    budget.push_back({columns.at(statistic), absl::ToDoubleSeconds(*limit)});
  }
  return budget;
}

Table LargestLoads(std::vector<ResultRow> rows, const Budget& budget) {
  const bool of_serving = std::ranges::any_of(
      budget, [](const TimeLimit& limit) { return !limit.column.starts_with("latency"); });
  std::erase_if(
      rows, [&](const ResultRow& row) { return IsMatmul(row) || (of_serving && !IsServing(row)); });
  const Columns series =
      LedBy({"device_id", "model", "model_digest", "weights", "phase", "precision", "quantization",
             "kernels", "threads", "sequence_length"},
            LedBy(Without(CaseColumns(), {"batch_size", "request_rate"}), {"device_name"}));
  Columns found = {"batch_size", "request_rate"};
  std::vector<std::string> limits;
  for (const auto& [column, seconds] : budget) {
    found = LedBy(found, {column});
    limits.push_back(column + " is within " + HumanLatency(seconds));
  }
  found = LedBy(found, {"tokens_per_sec", "joules_per_token"});
  Table table{.columns = LedBy(LedBy(LedBy({"device"}, series), {"within_budget"}),
                               LedBy(found, {"unknown_batches"})),
              .detail = {"device_id", "model_digest", "device_name"}};

  const auto key_of = [&](const ResultRow& row) {
    std::vector<Cell> key = row.Select(series);
    key.emplace(key.begin(), DeviceText(row));
    key.emplace_back(row.Number("request_rate") ? row.Count("batch_size") : -1);
    return key;
  };
  for (std::vector<ResultRow>& loads : GroupBy(rows, key_of)) {
    const char* const load = loads.front().Number("request_rate") ? "request_rate" : "batch_size";
    std::ranges::sort(loads, {}, [&](const ResultRow& row) { return row.Number(load); });
    const ResultRow* largest = nullptr;
    std::vector<std::string> unknown;  // Those above it.
    for (const ResultRow& row : loads) {
      const std::optional<bool> kept = Keeps(row, budget);
      if (!kept) unknown.push_back(row.Text(load));
      if (kept != true) continue;
      largest = &row;
      unknown.clear();
    }
    std::vector<Cell>& cells = table.rows.emplace_back(key_of(loads.front()));
    cells.back() = largest != nullptr ? "yes" : unknown.empty() ? "no" : "unknown";
    for (const std::string& column : found)
      cells.push_back(largest != nullptr ? largest->At(column) : Cell());
    cells.push_back(TextOrNull(absl::StrJoin(unknown, ",")));
  }
  table.notes.push_back("The largest measured load whose " + absl::StrJoin(limits, " and whose ") +
                        ".");
  if (std::ranges::any_of(table.rows, [](const auto& row) { return row.back().index() != 0; }))
    table.notes.emplace_back(
        "An unknown one had too few samples; `measure: {percentile: 99}` in its sweep takes "
        "enough.");
  return table;
}

}  // namespace ridgeline
