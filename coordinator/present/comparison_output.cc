#include "coordinator/present/comparison_output.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <array>
#include <sstream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/differences.h"
#include "coordinator/analysis/row_text.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

using Pairs = std::vector<Pair>;
using Side = std::optional<ResultRow>;

constexpr std::array kVerdicts = {"same", "faster", "slower", "unclear", "broken", "missing"};

std::vector<Pairs> GroupPairs(const Pairs& pairs, const Columns& columns) {
  return GroupBy(pairs, [&](const Pair& pair) { return pair.either().Select(columns); });
}

Cell At(const Side& side, const std::string& column) { return side ? side->At(column) : Cell(); }

bool CancelsDrift(const Pair& pair) { return pair.ratio && pair.ratio->cancels_drift(); }

std::string FigureText(const Ratio& ratio, double figure) {
  return absl::StrFormat("%.*f", ratio.cancels_drift() ? 3 : 2, figure);
}

std::string IntervalText(const std::optional<Ratio>& ratio) {
  if (!ratio || !ratio->interval) return "";
  return FigureText(*ratio, ratio->interval->low) + "–" + FigureText(*ratio, ratio->interval->high);
}

std::vector<Cell> RatioCells(const std::optional<Ratio>& ratio) {
  if (!ratio) return std::vector<Cell>(3);
  if (!ratio->interval) return {ratio->value, Cell(), Cell()};
  return {ratio->value, ratio->interval->low, ratio->interval->high};
}

std::optional<double> ComparedLatency(const Pair& pair, const Repeats& side) {
  if (side.empty()) return std::nullopt;
  const double latency_s = LatencyOf(side, pair.ratio ? pair.ratio->basis : Ratio::Basis::kMedians);
  return std::isnan(latency_s) ? std::nullopt : std::optional(latency_s);
}

std::string SideText(const Pair& pair, const Side& side, const Repeats& good) {
  if (!side) return "-";
  if (!side->ok()) return side->Text(col::kStatus);
  const std::optional<double> latency_s = ComparedLatency(pair, good);
  return latency_s ? HumanLatency(*latency_s) : "";
}

// What a reader needs to know of a pair's ratio. Empty for most.
std::string Caveat(const Pair& pair) {
  if (pair.b && pair.b->ok() && !pair.fault.empty()) return pair.fault;
  if (!pair.ratio) return "";
  if (pair.verdict == "unclear" && !Disturbance(pair).empty()) return Disturbance(pair);
  if (pair.ratio->basis == Ratio::Basis::kPins) return "relative to the pins";
  return pair.ratio->basis == Ratio::Basis::kMeans ? "both are means" : "";
}

std::string Notes(const Pair& pair) {
  if (!pair.a || !pair.b) return pair.a ? "only in A" : "only in B";
  if (!Caveat(pair).empty()) return Caveat(pair);
  std::string repeats =
      pair.good_a.size() > 1 || pair.good_b.size() > 1
          ? absl::StrCat(pair.good_a.size(), " and ", pair.good_b.size(), " results")
          : "";
  // Flags tell of each side's own median, on which a paired ratio does not rest.
  if (CancelsDrift(pair)) return repeats.empty() ? "paired" : "paired, " + repeats;
  if (!repeats.empty()) return repeats;
  const std::set<std::string> flags = absl::StrSplit(
      pair.a->Text(col::kFlags) + "," + pair.b->Text(col::kFlags), ',', absl::SkipEmpty());
  return Printable(absl::StrJoin(flags, ","));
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
    return std::vector<Cell>{Heading(pair.either()), pair.either().At(col::kModelDigest)};
  };
  for (const Pairs& group : GroupBy(pairs, setup)) {
    std::vector<std::vector<std::string>> rows;
    std::string heading = Heading(group.front().either());
    std::string partner = heading;
    for (const Pair& pair : group) {
      if (pair.b) partner = Heading(*pair.b);
      rows.push_back({WorkText(pair.either()), SideText(pair, pair.a, pair.good_a),
                      SideText(pair, pair.b, pair.good_b),
                      pair.ratio ? FigureText(*pair.ratio, pair.ratio->value) : "",
                      IntervalText(pair.ratio), std::string(pair.verdict), Notes(pair)});
    }
    text +=
        partner == heading ? Wrapped(heading) : Wrapped("A: " + heading) + Wrapped("B: " + partner);
    const bool surer = std::ranges::count_if(group, CancelsDrift) == CountRatios(group);
    text += AlignedTable({"case", "A", "B", "B/A", surer ? "99%" : "95%", "verdict", "notes"}, rows,
                         "  ") +
            "\n";
  }
  return text;
}

std::string PairsInMarkdown(Pairs pairs) {
  constexpr size_t kMostRows = 40;
  static constexpr std::array<std::string_view, 6> kWorstFirst = {"broken",  "missing", "slower",
                                                                  "unclear", "faster",  "same"};
  std::ranges::stable_sort(
      pairs, {}, [](const Pair& pair) { return std::ranges::find(kWorstFirst, pair.verdict); });
  const auto subject = [](const Pair& pair) {
    const std::string own = Heading(pair.either());
    return !pair.b || Heading(*pair.b) == own ? own
                                              : absl::StrCat("A: ", own, "; B: ", Heading(*pair.b));
  };
  const bool is_shared = GroupBy(pairs, subject).size() == 1;
  std::ostringstream out;
  out << "**" << MarkdownText(MeanText(pairs)) << "**\n\n";
  if (is_shared) out << "Of " << MarkdownText(subject(pairs.front())) << ".\n\n";
  Columns headings = {"Set-up", "Case", "A", "B", "B/A", "Interval", "Verdict", "Notes"};
  if (is_shared) headings.erase(headings.begin());
  const auto writer = RowWriter::Create(Format::kMarkdown, headings, out);
  for (const Pair& pair : std::span(pairs).first(std::min(pairs.size(), kMostRows))) {
    const std::vector<Cell> cells = {subject(pair),
                                     WorkText(pair.either()),
                                     SideText(pair, pair.a, pair.good_a),
                                     SideText(pair, pair.b, pair.good_b),
                                     pair.ratio ? FigureText(*pair.ratio, pair.ratio->value) : "",
                                     IntervalText(pair.ratio),
                                     std::string(pair.verdict),
                                     Shortened(Notes(pair), 100)};
    writer->Write({cells.begin() + (is_shared ? 1 : 0), cells.end()});
  }
  if (pairs.size() > kMostRows)
    out << "\nAnd " << pairs.size() - kMostRows << " more, which `--columns all` lists.\n";
  return out.str();
}

absl::StatusOr<std::string> ComparisonSummary(const Pairs& pairs,
                                              const ProvenanceSource& provenance) {
  std::string text;
  // Imported rows have no `device_id`.
  for (const Pairs& device : GroupPairs(pairs, {col::kDeviceId, col::kDeviceName, col::kBackend})) {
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

Table TableOfPairs(const Pairs& pairs, const Columns& wanted) {
  const Columns shared = Union({col::kDeviceId}, PairingColumns());
  const Columns per_side = {"a_result_id", "b_result_id", "a_status",
                            "b_status",    "a_flags",     "b_flags"};
  const Columns derived = {"a_latency_s", "b_latency_s", "ratio",  "ratio_low", "ratio_high",
                           "verdict",     "note",        "paired", "a_results", "b_results"};
  Table table{.columns = Union(Union(shared, per_side), derived),
              .detail = Union(per_side, {col::kModelDigest, col::kQuantization, "paired",
                                         "a_results", "b_results"})};
  Columns added;
  for (const std::string& name : wanted) {
    const bool of_side =
        (name.starts_with("a_") || name.starts_with("b_")) && FindColumn(name.substr(2)) != nullptr;
    if (!of_side || std::ranges::count(table.columns, name) > 0) continue;
    added.push_back(name);
    table.columns.push_back(name);
  }
  for (const Pair& pair : pairs) {
    std::vector<Cell>& cells = table.rows.emplace_back(pair.either().Select(shared));
    const auto add_of_side = [&](const Columns& names) {
      for (const std::string& name : names)
        cells.push_back(At(name.starts_with("a_") ? pair.a : pair.b, name.substr(2)));
    };
    add_of_side(per_side);
    cells.insert(cells.end(), {CellOf(ComparedLatency(pair, pair.good_a)),
                               CellOf(ComparedLatency(pair, pair.good_b))});
    for (const Cell& cell : RatioCells(pair.ratio)) cells.push_back(cell);
    cells.insert(cells.end(), {std::string(pair.verdict), TextOrNull(Caveat(pair)),
                               Truth{pair.ratio && pair.ratio->basis == Ratio::Basis::kTurns},
                               std::ssize(pair.good_a), std::ssize(pair.good_b)});
    add_of_side(added);
  }
  return table;
}

Table TableOfGroups(const Pairs& pairs, const Columns& columns) {
  Table table{.columns = columns};
  table.columns.insert(table.columns.end(), {"cases", "ratio", "ratio_low", "ratio_high"});
  table.columns.insert(table.columns.end(), kVerdicts.begin(), kVerdicts.end());
  for (const Pairs& group : GroupPairs(pairs, columns)) {
    std::vector<Cell>& cells = table.rows.emplace_back(group.front().either().Select(columns));
    cells.emplace_back(CountRatios(group));
    for (const Cell& cell : RatioCells(GeometricMean(group))) cells.push_back(cell);
    for (const char* verdict : kVerdicts) cells.emplace_back(CountOf(group, verdict));
  }
  return table;
}

}  // namespace ridgeline
