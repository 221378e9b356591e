#include "coordinator/cli/comparison_output.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <array>
#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/differences.h"
#include "coordinator/analysis/row_text.h"

namespace ridgeline {
namespace {

using Pairs = std::vector<Pair>;
using Side = std::optional<ResultRow>;

constexpr std::array kVerdicts = {"same", "faster", "slower", "unclear", "broken", "missing"};

template <typename Names>
std::vector<Pairs> GroupPairs(const Pairs& pairs, const Names& columns) {
  return GroupBy(pairs, [&](const Pair& pair) { return pair.either().Select(columns); });
}

Cell At(const Side& side, const std::string& column) { return side ? side->At(column) : Cell(); }

std::string IntervalText(const std::optional<Ratio>& ratio) {
  if (!ratio || !ratio->interval) return "";
  return absl::StrFormat("%.2f–%.2f", ratio->interval->low, ratio->interval->high);
}

std::vector<Cell> RatioCells(const std::optional<Ratio>& ratio) {
  if (!ratio) return std::vector<Cell>(3);
  if (!ratio->interval) return {ratio->value, Cell(), Cell()};
  return {ratio->value, ratio->interval->low, ratio->interval->high};
}

Cell LatencyCell(const Pair& pair, const Side& side) {
  return side ? CellOf(ComparedLatency(pair, *side)) : Cell();
}

std::string SideText(const Pair& pair, const Side& side) {
  if (!side) return "-";
  if (!side->ok()) return side->Text("status");
  const std::optional<double> latency_s = ComparedLatency(pair, *side);
  return latency_s ? HumanLatency(*latency_s) : "";
}

// What a reader needs to know of a pair's ratio. Empty for most.
std::string Caveat(const Pair& pair) {
  if (pair.verdict == "unclear" && !Disturbance(pair).empty()) return Disturbance(pair);
  return pair.ratio && pair.ratio->of_means ? "both are means" : "";
}

std::string Notes(const Pair& pair) {
  if (!pair.a || !pair.b) return pair.a ? "only in A" : "only in B";
  if (!Caveat(pair).empty()) return Caveat(pair);
  const std::set<std::string> flags =
      absl::StrSplit(pair.a->Text("flags") + "," + pair.b->Text("flags"), ',', absl::SkipEmpty());
  return Shortened(Printable(absl::StrJoin(flags, ",")), 24);
}

std::string Heading(const ResultRow& row) { return SetupText(row) + " on " + DeviceText(row); }

int64_t CountOf(const Pairs& pairs, std::string_view verdict) {
  return std::ranges::count(pairs, verdict, &Pair::verdict);
}

int64_t CountRatios(const Pairs& pairs) {
  return std::ranges::count_if(pairs, [](const Pair& pair) { return pair.ratio.has_value(); });
}

std::string MeanText(const Pairs& pairs) {
  std::vector<std::string> counts;
  for (const char* verdict : kVerdicts) {
    if (const int64_t count = CountOf(pairs, verdict))
      counts.push_back(absl::StrCat(count, " ", verdict));
  }
  const std::optional<Ratio> mean = GeometricMean(pairs);
  if (!mean) return "no case was measured on both sides; " + absl::StrJoin(counts, ", ") + ".";
  return absl::StrFormat("B takes %.2f× as long as A%s, in the geometric mean of %s; %s.",
                         mean->value, mean->interval ? " (" + IntervalText(mean) + ")" : "",
                         Counted(CountRatios(pairs), "case"), absl::StrJoin(counts, ", "));
}

}  // namespace

std::string PairTables(const Pairs& pairs) {
  std::string text;
  const auto setup = [](const Pair& pair) {
    return std::vector<Cell>{Heading(pair.either()), pair.either().At("model_digest")};
  };
  for (const Pairs& group : GroupBy(pairs, setup)) {
    std::vector<std::vector<std::string>> rows;
    std::string heading = Heading(group.front().either());
    std::string partner = heading;
    for (const Pair& pair : group) {
      if (pair.b) partner = Heading(*pair.b);
      rows.push_back({WorkText(pair.either()), SideText(pair, pair.a), SideText(pair, pair.b),
                      pair.ratio ? absl::StrFormat("%.2f", pair.ratio->value) : "",
                      IntervalText(pair.ratio), std::string(pair.verdict), Notes(pair)});
    }
    text +=
        partner == heading ? Wrapped(heading) : Wrapped("A: " + heading) + Wrapped("B: " + partner);
    text += AlignedTable({"case", "A", "B", "B/A", "95%", "verdict", "notes"}, rows, "  ") + "\n";
  }
  return text;
}

absl::StatusOr<std::string> ComparisonSummary(const Pairs& pairs,
                                              const ProvenanceSource& provenance) {
  std::string text;
  // Imported rows have no `device_id`.
  for (const Pairs& device : GroupPairs(pairs, std::array{"device_id", "device_name", "backend"})) {
    text += Wrapped(DeviceText(device.front().either()) + ": " + MeanText(device));
    ASSIGN_OR_RETURN(const std::vector<std::string> differences,
                     OtherDifferences(device, provenance));
    for (const std::string& difference : differences)
      text += Wrapped("also changed, " + difference, "  ");
  }
  const int64_t disturbed = std::ranges::count_if(pairs, [](const Pair& pair) {
    return pair.verdict == "unclear" && !Disturbance(pair).empty();
  });
  if (disturbed > 0) {
    text += Wrapped("Unclear because the slower side was contended or throttled: " +
                    Counted(disturbed, "case") + ". Measure that side again on a quiet machine.");
  }
  return text + Wrapped("Overall: " + MeanText(pairs));
}

void PrintPairs(const Pairs& pairs, Format format) {
  std::vector<std::string> shared = {"device_id"};
  shared.insert(shared.end(), PairingColumns().begin(), PairingColumns().end());
  const std::array per_side = {"result_id", "status", "flags"};
  std::vector<std::string> columns = shared;
  for (const char* column : per_side) {
    columns.insert(columns.end(), {absl::StrCat("a_", column), absl::StrCat("b_", column)});
  }
  columns.insert(columns.end(), {"a_latency_s", "b_latency_s", "ratio", "ratio_low", "ratio_high",
                                 "verdict", "note"});

  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const Pair& pair : pairs) {
    std::vector<Cell> cells = pair.either().Select(shared);
    for (const char* column : per_side)
      cells.insert(cells.end(), {At(pair.a, column), At(pair.b, column)});
    cells.insert(cells.end(), {LatencyCell(pair, pair.a), LatencyCell(pair, pair.b)});
    for (const Cell& cell : RatioCells(pair.ratio)) cells.push_back(cell);
    cells.emplace_back(std::string(pair.verdict));
    cells.push_back(TextOrNull(Caveat(pair)));
    writer->Write(cells);
  }
  writer->Finish();
}

void PrintGroups(const Pairs& pairs, const std::vector<std::string>& columns, Format format) {
  std::vector<std::string> headings = columns;
  headings.insert(headings.end(), {"cases", "ratio", "ratio_low", "ratio_high"});
  headings.insert(headings.end(), kVerdicts.begin(), kVerdicts.end());
  const auto writer = RowWriter::Create(format, headings, std::cout);
  for (const Pairs& group : GroupPairs(pairs, columns)) {
    std::vector<Cell> cells = group.front().either().Select(columns);
    cells.emplace_back(CountRatios(group));
    for (const Cell& cell : RatioCells(GeometricMean(group))) cells.push_back(cell);
    for (const char* verdict : kVerdicts) cells.emplace_back(CountOf(group, verdict));
    writer->Write(cells);
  }
  writer->Finish();
}

}  // namespace ridgeline
