#include "coordinator/analysis/comparison.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <cmath>
#include <map>

#include "common/system/status.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/analysis/same_case.h"
#include "storage/columns.h"

namespace ridgeline {
namespace {

using Rows = std::vector<ResultRow>;
using PairKey = std::vector<Cell>;

// The columns that may differ between the sides just because `selected` does.
std::vector<std::string> Followers(const std::string& selected) {
  static const std::set<std::string> of_device = {"agent",       "labels", "hardware_id",
                                                  "device_id",   "vendor", "device_name",
                                                  "device_kind", "backend"};
  if (of_device.contains(selected))
    return {"agent", "hardware_id", "device_name", "backend", "threads"};
  if (selected == "source")
    return {"agent", "hardware_id", "device_name", "backend", "threads", "kernels", "weights"};
  if (selected == "model" || selected == "weights" || selected == "model_digest") {
    return {"model", "weights"};
  }
  if (selected == "quantization") return {"precision"};
  std::vector<std::string> followers;
  for (const Key& key : Keys()) {
    if (key.follows == selected) followers.emplace_back(key.column);
  }
  return followers;
}

bool ShareAValue(const Rows& a, const Rows& b, const std::string& column) {
  std::set<Cell> values;
  for (const ResultRow& row : a) values.insert(row.At(column));
  return std::ranges::any_of(b,
                             [&](const ResultRow& row) { return values.contains(row.At(column)); });
}

// A follower still tells rows apart if the sides share a value of it, as when two machines each
// have both back ends.
std::set<std::string> IgnoredColumns(const Rows& a, const Rows& b, std::set<std::string> selected) {
  for (const std::string& column : std::set(selected)) {
    for (const std::string& follower : Followers(column)) {
      if (!ShareAValue(a, b, follower)) selected.insert(follower);
    }
  }
  // The model says it, and a row that never had its checkpoint lacks it.
  selected.insert("workload");
  // In Ridgeline's own rows it follows from the precision and the back end.
  if (std::ranges::all_of(a, &ResultRow::own) && std::ranges::all_of(b, &ResultRow::own))
    selected.insert("quantization");
  return selected;
}

absl::Status Ambiguity(const char* side, const ResultRow& first, const ResultRow& second) {
  std::vector<std::string> columns = PairingColumns();
  columns.emplace_back("sweep_id");
  const auto differing = std::ranges::find_if(
      columns, [&](const std::string& column) { return first.At(column) != second.At(column); });
  const std::string column = differing == columns.end() ? "result_id" : *differing;
  return absl::InvalidArgumentError(absl::StrCat(
      "the pairing is ambiguous: ", side, " has ", WorkText(first), " of ", first.Text("model"),
      " with both ", column, "=", first.Text(column), " and ", column, "=", second.Text(column),
      "; keep one, with --", absl::StrReplaceAll(column, {{"_", "-"}}), " or by adding it to ",
      side, " after a comma"));
}

absl::StatusOr<std::map<PairKey, const ResultRow*>> Index(
    const char* side, const Rows& rows, const std::function<PairKey(const ResultRow&)>& key_of) {
  std::map<PairKey, const ResultRow*> index;
  for (const ResultRow& row : rows) {
    const auto [earlier, is_new] = index.emplace(key_of(row), &row);
    if (!is_new) return Ambiguity(side, *earlier->second, row);
  }
  return index;
}

// A table that gives only the rate implies the latency, by the tokens that the rate counts.
double MeanLatency(const ResultRow& row) {
  if (const auto mean = row.Number("latency_mean_s")) return *mean;
  const int64_t each =
      row.Text("phase") == "decode" ? 1 : row.Count("sequence_length") + row.Count("new_tokens");
  return each * row.Count("batch_size") / MeanRate(row);
}

// Each end adds the two sides' distances in that direction, and the drift, as independent errors of
// the logarithm.
Ratio RatioOf(const ResultRow& a, const ResultRow& b, double drift) {
  if (a.HasFlag("mean-only") || b.HasFlag("mean-only"))
    return {.value = MeanLatency(b) / MeanLatency(a), .of_means = true};
  Ratio ratio{b.Number("latency_s").value_or(NAN) / a.Number("latency_s").value_or(NAN)};
  if (!a.Number("latency_low_s") || !b.Number("latency_low_s")) return ratio;
  const auto reach = [](const ResultRow& row, const char* end) {
    return std::log(*row.Number(end) / *row.Number("latency_s"));
  };
  ratio.interval = {ratio.value / std::exp(std::hypot(reach(b, "latency_low_s"),
                                                      reach(a, "latency_high_s"), drift)),
                    ratio.value * std::exp(std::hypot(reach(b, "latency_high_s"),
                                                      reach(a, "latency_low_s"), drift))};
  return ratio;
}

std::string_view VerdictOf(const Pair& pair, double margin) {
  if (pair.a && pair.a->ok() && !pair.ratio) {
    const std::string status = pair.b ? pair.b->Text("status") : "";
    return status == "failed" || status == "timeout" ? "broken" : "missing";
  }
  if (!pair.ratio || !pair.ratio->interval) return "unclear";
  const auto [low, high] = *pair.ratio->interval;
  if (low >= 1 - margin && high <= 1 + margin) return "same";
  if (!Disturbance(pair).empty()) return "unclear";
  if (high < 1 && pair.ratio->value < 1 - margin) return "faster";
  return low > 1 && pair.ratio->value > 1 + margin ? "slower" : "unclear";
}

}  // namespace

double MeanRate(const ResultRow& row) {
  const double rate = row.Number("tokens_per_sec").value_or(NAN);
  // Other tools give that rate themselves.
  if (!row.own()) return rate;
  return rate * row.Number("latency_s").value_or(NAN) / row.Number("latency_mean_s").value_or(NAN);
}

std::optional<double> ComparedLatency(const Pair& pair, const ResultRow& side) {
  return pair.ratio && pair.ratio->of_means ? MeanLatency(side) : side.Number("latency_s");
}

std::string Disturbance(const Pair& pair) {
  if (!pair.ratio) return "";
  const bool b_is_slower = pair.ratio->value > 1;
  for (const char* flag : {"contended", "throttled"}) {
    if ((b_is_slower ? pair.b : pair.a)->HasFlag(flag))
      return absl::StrCat(b_is_slower ? "B" : "A", " was ", flag);
  }
  return "";
}

const std::vector<std::string>& PairingColumns() {
  static const Columns columns = [] {
    Columns all = LedBy({"agent", "hardware_id", "backend"},
                        storage::ColumnNames(storage::Column::Of::kCase));
    all.insert(std::ranges::find(all, "warps"), "device_name");
    return all;
  }();
  return columns;
}

absl::StatusOr<std::vector<Pair>> PairRows(const Rows& a, const Rows& b,
                                           const std::set<std::string>& selected, double margin,
                                           const DriftOf& drift) {
  std::set<std::string> ignored = IgnoredColumns(a, b, selected);
  // An imported side cannot be told apart by what its file does not say, and a known device is the
  // same under any name.
  const auto never_says = [](const Rows& rows, const char* column) {
    return !rows.empty() && std::ranges::all_of(rows, [&](const ResultRow& row) {
      return !row.own() && row.Text(column).empty();
    });
  };
  for (const char* column :
       {"agent", "hardware_id", "device_name", "backend", "threads", "kernels", "weights"}) {
    if (never_says(a, column) || never_says(b, column)) ignored.insert(column);
  }
  // Ridgeline's kernels and another tool's settings are what such a comparison is of.
  if (never_says(a, "agent") != never_says(b, "agent")) ignored.insert("kernels");
  if (!never_says(a, "hardware_id") || !never_says(b, "hardware_id")) ignored.insert("device_name");
  std::vector<std::string> columns = PairingColumns();
  // A case that failed before it had its model has no digest, and still is its partner's.
  std::erase_if(columns,
                [&](const auto& name) { return ignored.contains(name) || name == "model_digest"; });
  const auto alike = [&](const ResultRow& x, const ResultRow& y) {
    const std::string first = x.Text("model_digest");
    const std::string second = y.Text("model_digest");
    const bool two_models = x.At("model") != y.At("model") || x.At("weights") != y.At("weights");
    return selected.contains("model_digest") || two_models || first.empty() || second.empty() ||
           first == second;
  };
  // Among another tool's rows alone, its own spelling tells more apart.
  const bool any_own =
      std::ranges::any_of(a, &ResultRow::own) || std::ranges::any_of(b, &ResultRow::own);
  const auto key_of = [&](const ResultRow& row) {
    return any_own ? CaseCells(row, columns) : row.Select(columns);
  };
  RETURN_IF_ERROR(Index("A", a, key_of).status());
  ASSIGN_OR_RETURN(auto unpaired, Index("B", b, key_of));

  std::vector<Pair> pairs;
  for (const ResultRow& row : a) {
    Pair& pair = pairs.emplace_back(Pair{.a = row});
    const auto partner = unpaired.find(key_of(row));
    if (partner == unpaired.end() || !alike(row, *partner->second)) continue;
    pair.b = *partner->second;
    unpaired.erase(partner);
    if (pair.a->ok() && pair.b->ok())
      pair.ratio = RatioOf(*pair.a, *pair.b, std::hypot(drift(*pair.a), drift(*pair.b)));
  }
  for (const ResultRow& row : b) {
    if (unpaired.contains(key_of(row))) pairs.push_back({.b = row});
  }
  for (Pair& pair : pairs) pair.verdict = VerdictOf(pair, margin);
  return pairs;
}

std::optional<Ratio> GeometricMean(const std::vector<Pair>& pairs) {
  double count = 0;
  double sum = 0;
  std::optional<Interval> ends = Interval{};
  for (const Pair& pair : pairs) {
    if (!pair.ratio) continue;
    ++count;
    sum += std::log(pair.ratio->value);
    if (!pair.ratio->interval) ends.reset();
    if (!ends) continue;
    ends->low += std::log(pair.ratio->interval->low);
    ends->high += std::log(pair.ratio->interval->high);
  }
  if (count == 0) return std::nullopt;
  if (ends) ends = {std::exp(ends->low / count), std::exp(ends->high / count)};
  return Ratio{std::exp(sum / count), ends};
}

bool FailsLimit(const Pair& pair, double limit) {
  if (!pair.ratio) return pair.verdict == "broken" || pair.verdict == "missing";
  return pair.ratio->value > 1 + limit && Disturbance(pair).empty() &&
         (!pair.ratio->interval || pair.ratio->interval->low > 1);
}

}  // namespace ridgeline
