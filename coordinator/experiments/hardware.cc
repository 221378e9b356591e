// Experiments that look inside the device.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/experiments/finders.h"

namespace ridgeline::experiments {
namespace {

using absl::StrCat;

double Rate(const ResultRow& row) { return row.Number(col::kGflopsPerSec).value_or(0); }

// Threads on a CPU, and warps elsewhere. 0 for the whole of a GPU.
int64_t Width(const ResultRow& row) {
  return std::max(row.Count(col::kThreads), row.Count(col::kWarps));
}

// `rows` are of one kernel, from the narrowest.
std::string WidthFinding(Rows rows, Evidence& details) {
  std::erase_if(rows, [](const ResultRow& row) { return Width(row) == 0; });
  if (rows.size() < 2) return "";
  const ResultRow& best = *std::ranges::max_element(rows, {}, Rate);
  const ResultRow& enough = *std::ranges::find_if(
      rows, [&](const ResultRow& row) { return Rate(row) >= 0.9 * Rate(best); });
  const std::string kernel = StrCat("The ", Printable(best.Text(col::kKernels)), " kernel ");
  if (&enough == &rows.front()) {
    return StrCat(kernel, "gains under 10% beyond ", WorkText(enough), ", which give",
                  Width(enough) == 1 ? "s " : " ", ThreeDigits(Rate(enough)), " GFLOP/s.");
  }
  return StrCat(kernel, &enough == &rows.back() ? "still gains at " : "gains under 10% beyond ",
                WorkText(enough), ", where it is ", Times(Speedup(enough, rows.front(), details)),
                " as fast as on ", WorkText(rows.front()), ", with ", ThreeDigits(Rate(enough)),
                " GFLOP/s.");
}

// At the narrowest, at the widest, and on the whole device.
std::string TilingFinding(const Rows& rows, Evidence& details) {
  std::vector<std::string> parts;
  std::vector<Rows> pairs = GroupRows(rows, {col::kThreads, col::kWarps});
  std::erase_if(pairs, [](const Rows& pair) { return pair.size() != 2; });
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (i > 0 && i + 1 < pairs.size() && Width(pairs[i + 1].front()) > 0) continue;
    if (pairs[i].front().Text(col::kKernels) != "naive") std::ranges::reverse(pairs[i]);
    const ResultRow& tiled = pairs[i].back();
    parts.push_back(StrCat(Times(Speedup(tiled, pairs[i].front(), details)),
                           Width(tiled) > 0 ? " on " : " on the ", WorkText(tiled), " (",
                           ThreeDigits(Rate(tiled)), " GFLOP/s)"));
  }
  return parts.empty() ? ""
                       : StrCat("Tiled over naive, the speed is ", absl::StrJoin(parts, ", "), ".");
}

std::string CountsText(const ResultRow& row) {
  constexpr double kCacheLineBytes = 64;
  const auto misses = row.Number(col::kCacheMisses);
  if (!misses) return "last-level misses unknown";
  return StrCat(
      HumanBytes(*misses * kCacheLineBytes), " of last-level misses",
      row.Number(col::kBytes) ? " for " + Shown(row, col::kBytes, HumanBytes) + " modelled" : "");
}

}  // namespace

Found LatencyHiding(const Rows& rows, Evidence& details) {
  Rows sorted = rows;
  std::ranges::stable_sort(
      sorted, {}, [](const ResultRow& row) { return std::pair(Width(row) == 0, Width(row)); });
  const ResultRow& first = sorted.front();
  Experiment hiding{.kind = "latency-hiding",
                    .subject = first.Text(col::kWorkload),
                    .x_unit = first.Count(col::kThreads) > 0 ? col::kThreads : col::kWarps,
                    .value_unit = "GFLOP/s",
                    .example = first};
  for (const Rows& kernel : GroupRows(sorted, {col::kKernels})) {
    for (const ResultRow& row : kernel) {
      const bool whole = Width(row) == 0;
      hiding.outcomes.push_back(
          {row, Printable(row.Text(col::kKernels)) + (whole ? ", whole device" : ""),
           whole ? std::nullopt : std::optional<double>(Width(row)), Rate(row)});
    }
    hiding.findings.push_back(WidthFinding(kernel, details));
  }
  hiding.findings.push_back(TilingFinding(sorted, details));
  std::erase(hiding.findings, "");
  if (hiding.findings.empty()) return {};
  if (first.Text(col::kDeviceKind) == "software") {
    hiding.findings.emplace_back(
        "A software device runs its warps one after another, so this says nothing about any GPU.");
  }
  return {hiding};
}

Found HardwareCounters(const Rows& rows, Evidence& details) {
  Found found;
  for (const Rows& setup : SetupsVarying(rows, "")) {
    Experiment counters{.kind = "counters",
                        .subject = SetupText(setup.front()),
                        .value_unit = "instructions a cycle",
                        .example = setup.front()};
    for (const ResultRow& row : setup) {
      if (!(row.Number(col::kCycles) > 0) || !row.Number(col::kInstructions)) continue;
      counters.outcomes.push_back({row,
                                   WorkText(row),
                                   {},
                                   *row.Number(col::kInstructions) / *row.Number(col::kCycles),
                                   CountsText(row)});
    }
    if (counters.outcomes.empty()) continue;
    const auto [least, most] = std::ranges::minmax_element(counters.outcomes, {}, &Outcome::value);
    for (const auto& one : least == most ? std::vector{least} : std::vector{least, most}) {
      counters.findings.push_back(StrCat(one->series, " ran ", ThreeDigits(one->value),
                                         " instructions a cycle, with ", one->note, "."));
    }
    found.push_back(std::move(counters));
  }
  const ResultRow& first = rows.front();
  if (found.empty() && first.Text(col::kBackend) == "cpu" && !details(first).operators().empty()) {
    found.push_back(
        {.kind = "counters",
         .subject = "A profile",
         .findings = {"The CPU's counters could not be read. Most virtual machines hide them; "
                      "elsewhere, set kernel.perf_event_paranoid to 2 or less."},
         .example = first});
  }
  return found;
}

}  // namespace ridgeline::experiments
