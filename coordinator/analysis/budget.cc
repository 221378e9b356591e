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
#include "measure/sampling.h"

namespace ridgeline {
namespace {

constexpr const char* kTooFewSamples = "too few samples";

// Whether requests may often have queued, off the clock. Those in flight scatter by their root.
bool MayHaveQueuedUntimed(const ResultRow& row) {
  if (!row.HasFlag(kQueueUntimedFlag)) return false;
  const double latency_s =
      row.Number(col::kLatencyMeanS)
          .value_or(row.Number(col::kTtftS).value_or(0) +
                    row.Number(col::kTpotS).value_or(0) * row.Count(col::kNewTokens));
  const double in_flight = row.Number(col::kRequestRate).value_or(0) * latency_s;
  return in_flight + 2 * std::sqrt(in_flight) > row.Count(col::kBatchSize);
}

// Why a row's figure in this column cannot show that a limit is kept. Empty if it can.
std::string DoubtOf(const ResultRow& row, const std::string& column) {
  if (row.HasFlag(kBufferedFlag) && !column.starts_with("latency")) return "buffered";
  if (!row.Number(column)) {
    const bool needs_many = absl::StrContains(column, "_p9") || column == col::kLatencyHighS;
    return needs_many && row.Number(col::kSamples) < kSamplesForP99 ? kTooFewSamples
                                                                    : "not measured";
  }
  if (row.HasFlag(kTooShortFlag)) return "too short a run";
  const bool counts_waiting = column.starts_with("ttft") || column.starts_with("latency");
  if (counts_waiting && MayHaveQueuedUntimed(row)) return "untimed queue";
  return row.Number(col::kBatchSize) || row.Number(col::kRequestRate) ? "" : "no steady load";
}

using LoadSeries = Rows;

const std::string& LoadColumnOf(const ResultRow& row) {
  return row.Number(col::kRequestRate) ? col::kRequestRate.name : col::kBatchSize.name;
}

// Rows that differ only in their load. A failure joins each series that it may belong to. A case
// that was only ever skipped makes none.
std::vector<LoadSeries> SeriesAmong(const Rows& rows, const Columns& keys) {
  const Columns always_known = Union(Without(keys, KeysFoundByRunning()), {col::kThreads});
  NearLengths lengths;
  const auto key_of = [&](const ResultRow& row) {
    return std::tuple(lengths.Snapped(row).Select(always_known), DeviceOf(row),
                      row.Number(col::kRequestRate) ? row.Count(col::kBatchSize) : -1);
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
      if (!joined && failure.Text(col::kStatus) != "skipped") found.push_back({failure});
    }
    all.insert(all.end(), found.begin(), found.end());
  }
  return all;
}

bool IsOfLaterSweep(const ResultRow& a, const ResultRow& b) {
  return a.At(col::kSweepId) != b.At(col::kSweepId) && IsNewer(a, b);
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

LoadOutcome OutcomeOf(const ResultRow& row, const Budget& budget) {
  if (!row.ok()) return {false, row.Text(col::kStatus)};
  if (row.Count(col::kFailedRequests) > 0) return {false, "failed requests"};
  if (row.HasFlag(kOverloadedFlag)) return {false, kOverloadedFlag};
  LoadOutcome outcome{true};
  for (const auto& [column, seconds] : budget) {
    if (row.Number(column) > seconds) return {false, "too slow"};
    if (std::string doubt = DoubtOf(row, column); !doubt.empty())
      outcome = {std::nullopt, std::move(doubt)};
  }
  return outcome;
}

absl::StatusOr<Budget> ParseBudget(const std::string& text) {
  static const std::map<std::string_view, std::string> columns = {
      {"median", col::kLatencyS},   {"p50", col::kLatencyS},      {"mean", col::kLatencyMeanS},
      {"p90", col::kLatencyP90S},   {"p99", col::kLatencyP99S},   {"high", col::kLatencyHighS},
      {"ttft", col::kTtftS},        {"ttft_p99", col::kTtftP99S}, {"tpot", col::kTpotS},
      {"tpot_p99", col::kTpotP99S}, {"itl_p99", col::kItlP99S}};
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

Table LargestLoads(Rows rows, const Budget& budget) {
  const bool of_serving = std::ranges::any_of(
      budget, [](const TimeLimit& limit) { return !limit.column.starts_with("latency"); });
  std::erase_if(rows, [&](const ResultRow& row) {
    return !row.has_model() || (of_serving && !row.phase().needs_server);
  });
  const Columns series = Union(
      {col::kDeviceId, col::kModel, col::kModelDigest, col::kWeights, col::kPhase, col::kPrecision,
       col::kQuantization, col::kKernels, col::kThreads, col::kSequenceLength},
      Union(Without(CaseColumns(), {col::kBatchSize, col::kRequestRate}), {col::kDeviceName}));
  Columns found = {col::kBatchSize, col::kRequestRate};
  std::vector<std::string> limits;
  for (const auto& [column, seconds] : budget) {
    found = Union(found, {column});
    limits.push_back(column + " is within " + HumanLatency(seconds));
  }
  found = Union(found, {col::kTokensPerSec, col::kJoulesPerToken, col::kPowerScope});
  Table table{.columns = Union(Union(Union({"device"}, series), {"within_budget"}),
                               Union(found, {"unknown_batches", "budget_note", col::kFlags})),
              .detail = {col::kDeviceId, col::kModelDigest, col::kDeviceName, col::kPowerScope}};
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
