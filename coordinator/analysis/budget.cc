#include "coordinator/analysis/budget.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "common/system/clock.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/same_case.h"
#include "coordinator/analysis/setbacks.h"
#include "measure/sampling.h"

namespace ridgeline {
namespace {

constexpr const char* kTooFewSamples = "too few samples";

struct LoadOutcome {
  std::optional<bool> kept;  // Nothing if that is unknown.
  std::string cause;         // Of anything but a yes.
};

// Whether requests may often have waited for a slot, off the clock. Their number in flight scatters
// by about its root.
bool MayHaveQueuedUntimed(const ResultRow& row) {
  if (!row.HasFlag(kQueueUntimedFlag)) return false;
  const double latency_s =
      row.Number("latency_mean_s")
          .value_or(row.Number("ttft_s").value_or(0) +
                    row.Number("tpot_s").value_or(0) * row.Count("new_tokens"));
  const double in_flight = row.Number("request_rate").value_or(0) * latency_s;
  return in_flight + 2 * std::sqrt(in_flight) > row.Count("batch_size");
}

// Why a row's figure in this column cannot show that a limit is kept. Empty if it can.
std::string DoubtOf(const ResultRow& row, const std::string& column) {
  if (row.HasFlag(kBufferedFlag) && !column.starts_with("latency")) return "buffered";
  if (!row.Number(column)) {
    const bool needs_many = absl::StrContains(column, "_p9") || column == "latency_high_s";
    return needs_many && row.Number("samples") < kSamplesForP99 ? kTooFewSamples : "not measured";
  }
  if (row.HasFlag(kTooShortFlag)) return "too short a run";
  const bool counts_waiting = column.starts_with("ttft") || column.starts_with("latency");
  if (counts_waiting && MayHaveQueuedUntimed(row)) return "untimed queue";
  return row.Number("batch_size") || row.Number("request_rate") ? "" : "no steady load";
}

LoadOutcome OutcomeOf(const ResultRow& row, const Budget& budget) {
  if (!row.ok()) return {false, row.Text("status")};
  if (row.Count("failed_requests") > 0) return {false, "failed requests"};
  if (row.HasFlag(kOverloadedFlag)) return {false, kOverloadedFlag};
  LoadOutcome outcome{true};
  for (const auto& [column, seconds] : budget) {
    if (row.Number(column) > seconds) return {false, "too slow"};
    if (std::string doubt = DoubtOf(row, column); !doubt.empty())
      outcome = {std::nullopt, std::move(doubt)};
  }
  return outcome;
}

using LoadSeries = std::vector<ResultRow>;

const char* LoadColumnOf(const ResultRow& row) {
  return row.Number("request_rate") ? "request_rate" : "batch_size";
}

// Rows that differ only in their load. A failure joins each series that it may belong to. A case
// that was only ever skipped makes none.
std::vector<LoadSeries> SeriesAmong(const std::vector<ResultRow>& rows, const Columns& keys) {
  const Columns always_known = Without(keys, KeysFoundByRunning());
  NearLengths lengths;
  const auto key_of = [&](const ResultRow& row) {
    std::vector<Cell> key = lengths.Snapped(row).Select(always_known);
    key.emplace_back(DeviceText(row));
    key.emplace_back(row.Number("request_rate") ? row.Count("batch_size") : -1);
    return key;
  };
  std::vector<LoadSeries> all;
  for (LoadSeries& alike : GroupBy(rows, key_of)) {
    const auto bad = std::ranges::stable_partition(alike, &ResultRow::ok);
    std::vector<LoadSeries> found = GroupRows({alike.begin(), bad.begin()}, KeysFoundByRunning());
    for (const ResultRow& failure : bad) {
      bool joined = false;
      for (LoadSeries& series : found) {
        if (!AgreeWhereKnown(series.front(), failure)) continue;
        series.push_back(failure);
        joined = true;
      }
      if (!joined && failure.Text("status") != "skipped") found.push_back({failure});
    }
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

bool IsOfLaterSweep(const ResultRow& a, const ResultRow& b) {
  return a.At("sweep_id") != b.At("sweep_id") && IsNewer(a, b);
}

// The newest row of each load, from the smallest. A sweep runs a case once, so a failure does not
// take the place of its good result.
LoadSeries NewestOfEachLoad(const LoadSeries& series) {
  std::map<std::optional<double>, const ResultRow*> newest;
  for (const ResultRow& row : series) {
    const ResultRow*& held = newest[row.Number(LoadColumnOf(row))];
    if (held == nullptr || (row.ok() ? IsNewer(row, *held) : IsOfLaterSweep(row, *held)))
      held = &row;
  }
  LoadSeries loads;
  for (const auto& [load, row] : newest) loads.push_back(*row);
  return loads;
}

struct BudgetAnswer {
  const ResultRow* row = nullptr;  // The largest load that is kept, or else the one that says why.
  LoadOutcome outcome;
  std::vector<std::string> unknown;  // The loads above that one.
  bool lacks_samples = false;
};

BudgetAnswer AnswerFor(const LoadSeries& loads, const Budget& budget) {
  BudgetAnswer answer;
  const ResultRow* newest_miss = nullptr;
  for (const ResultRow& row : loads) {
    // What a device did before it missed a smaller load says nothing of it now.
    if (newest_miss != nullptr && IsOfLaterSweep(*newest_miss, row)) continue;
    const LoadOutcome outcome = OutcomeOf(row, budget);
    if (outcome.kept == true || answer.row == nullptr ||
        (!outcome.kept && answer.outcome.kept == false)) {
      answer = {&row, outcome};
    }
    if (!outcome.kept) answer.unknown.push_back(row.Text(LoadColumnOf(row)));
    answer.lacks_samples = answer.lacks_samples || outcome.cause == kTooFewSamples;
    if (outcome.kept == false && (newest_miss == nullptr || IsNewer(row, *newest_miss)))
      newest_miss = &row;
  }
  return answer;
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
      Union({"device_id", "model", "model_digest", "weights", "phase", "precision", "quantization",
             "kernels", "threads", "sequence_length"},
            Union(Without(CaseColumns(), {"batch_size", "request_rate"}), {"device_name"}));
  Columns found = {"batch_size", "request_rate"};
  std::vector<std::string> limits;
  for (const auto& [column, seconds] : budget) {
    found = Union(found, {column});
    limits.push_back(column + " is within " + HumanLatency(seconds));
  }
  found = Union(found, {"tokens_per_sec", "joules_per_token", "power_scope"});
  Table table{.columns = Union(Union(Union({"device"}, series), {"within_budget"}),
                               Union(found, {"unknown_batches", "budget_note", "flags"})),
              .detail = {"device_id", "model_digest", "device_name", "power_scope"}};
  bool lacks_samples = false;
  for (const LoadSeries& results : SeriesAmong(rows, series)) {
    const LoadSeries loads = NewestOfEachLoad(results);
    const BudgetAnswer answer = AnswerFor(loads, budget);
    const std::optional<bool> kept = answer.outcome.kept;
    std::vector<Cell>& cells =
        table.rows.emplace_back((answer.row->ok() ? *answer.row : results.front()).Select(series));
    cells.emplace(cells.begin(), DeviceText(*answer.row));
    cells.emplace_back(!kept ? "unknown" : *kept ? "yes" : "no");
    for (const std::string& column : found)
      cells.push_back(kept == true ? answer.row->At(column) : Cell());
    cells.insert(cells.end(),
                 {TextOrNull(absl::StrJoin(answer.unknown, ",")), TextOrNull(answer.outcome.cause),
                  TextOrNull(absl::StrJoin(CaveatsOf(*answer.row), ","))});
    lacks_samples = lacks_samples || answer.lacks_samples;
  }
  table.notes.push_back("The largest measured load whose " + absl::StrJoin(limits, " and whose ") +
                        ".");
  if (lacks_samples)
    table.notes.emplace_back(
        "An unknown one had too few samples; `measure: {percentile: 99}` in its sweep takes "
        "enough.");
  return table;
}

}  // namespace ridgeline
