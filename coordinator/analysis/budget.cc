#include "coordinator/analysis/budget.h"

#include <absl/strings/str_join.h>

#include "common/system/clock.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {

absl::StatusOr<Budget> ParseBudget(const std::string& text) {
  static const std::map<std::string, std::string> columns = {
      {"median", "latency_s"},  {"p50", "latency_s"},     {"mean", "latency_mean_s"},
      {"p90", "latency_p90_s"}, {"p99", "latency_p99_s"}, {"high", "latency_high_s"}};
  const size_t equals = text.find('=');
  const std::string statistic = equals == std::string::npos ? "median" : text.substr(0, equals);
  if (!columns.contains(statistic)) {
    constexpr std::array<std::string_view, 5> kNames = {"median", "mean", "p90", "p99", "high"};
    return absl::InvalidArgumentError("--budget has the unknown statistic '" + statistic + "'; " +
                                      SuggestSpelling(statistic, kNames));
  }
  const std::optional<absl::Duration> limit = ParseSpan(text.substr(equals + 1));
  if (!limit || *limit <= absl::ZeroDuration())
    return absl::InvalidArgumentError("--budget " + text +
                                      " needs a time with its unit, as in 100ms or p99=0.5s");
  return Budget{columns.at(statistic), absl::ToDoubleSeconds(*limit)};
}

Table LargestBatches(const std::vector<ResultRow>& rows, const Budget& budget) {
  const Columns series =
      LedBy({"device_id", "model", "model_digest", "weights", "phase", "precision", "quantization",
             "kernels", "threads", "sequence_length"},
            Without(CaseColumns(), {"batch_size"}));
  const std::vector<std::string> found = {"batch_size", budget.column, "tokens_per_sec"};
  Table table{.columns = {"device"}, .detail = {"device_id", "model_digest"}};
  table.columns.insert(table.columns.end(), series.begin(), series.end());
  table.columns.emplace_back("within_budget");
  table.columns.insert(table.columns.end(), found.begin(), found.end());
  table.columns.emplace_back("unknown_batches");
  const auto key_of = [&](const ResultRow& row) {
    std::vector<Cell> key = row.Select(series);
    key.emplace(key.begin(), DeviceText(row));
    return key;
  };
  for (std::vector<ResultRow>& batches : GroupBy(rows, key_of)) {
    std::ranges::sort(batches, {}, [](const ResultRow& row) { return row.Count("batch_size"); });
    const ResultRow* largest = nullptr;
    std::vector<std::string> unknown;  // Those above it.
    for (const ResultRow& row : batches) {
      const std::optional<double> latency = row.Number(budget.column);
      if (!latency) {
        unknown.push_back(row.Text("batch_size"));
      } else if (*latency <= budget.seconds) {
        largest = &row;
        unknown.clear();
      }
    }
    std::vector<Cell>& cells = table.rows.emplace_back(key_of(batches.front()));
    cells.emplace_back(largest != nullptr ? "yes" : unknown.empty() ? "no" : "unknown");
    for (const std::string& column : found)
      cells.push_back(largest != nullptr ? largest->At(column) : Cell());
    cells.push_back(TextOrNull(absl::StrJoin(unknown, ",")));
  }
  table.notes.push_back("The largest measured batch whose " + budget.column + " is within " +
                        HumanLatency(budget.seconds) +
                        ". An unknown one had too few samples for that statistic.");
  return table;
}

}  // namespace ridgeline
