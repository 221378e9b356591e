#include "coordinator/present/bench_text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <filesystem>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/explanation_text.h"
#include "coordinator/present/result_table.h"

namespace ridgeline {
namespace {

// As llama-bench names it.
std::string TestName(const ResultRow& row) {
  const bool decodes = row.phase().times_steps;
  const int64_t depth = row.Count(decodes ? col::kSequenceLength : col::kCachedTokens);
  return absl::StrCat(decodes ? "tg" : "pp",
                      row.Count(decodes ? col::kNewTokens : col::kSequenceLength),
                      depth > (decodes ? 1 : 0) ? absl::StrCat(" @ d", depth) : "");
}

std::string SpreadText(const ResultRow& row, const v1::GetResultResponse& details) {
  if (details.samples_size() < 2) return "";
  const auto [fastest, slowest] =
      std::ranges::minmax(details.samples(), {}, &v1::Sample::latency_s);
  return absl::StrFormat(
      "±%.0f%%", 50 * (slowest.latency_s() - fastest.latency_s()) / *row.Number(col::kLatencyS));
}

absl::StatusOr<std::string> TestsTable(Rows rows, const ProvenanceSource& provenance) {
  std::ranges::stable_partition(rows,
                                [](const ResultRow& row) { return !row.phase().times_steps; });
  const auto varies = [&](const Column& column) { return GroupRows(rows, {column}).size() > 1; };
  // What the rows share stands above them.
  const std::array<const Column*, 4> labels = {&col::kModel, &col::kEngine, &col::kPrecision,
                                               &col::kThreads};
  const auto text_of = [&](const ResultRow& row, const Column& column) {
    const std::string name = std::filesystem::path(row.Text(column)).filename();
    const bool is_enough = std::ranges::none_of(rows, [&](const ResultRow& other) {
      return other.At(column) != row.At(column) && other.Text(column).ends_with(name);
    });
    return Printable(is_enough ? name : row.Text(column));
  };
  std::vector<std::string> shared;
  Columns headings;
  for (const Column* label : labels) {
    headings.push_back(*label);
    const std::string text = text_of(rows.front(), *label);
    if (!varies(*label) && !text.empty())
      shared.push_back(label == &col::kThreads ? Counted(rows.front().Count(*label), "thread")
                                               : text);
  }
  headings.insert(headings.end(),
                  {"test", "tokens/s", "range", col::kBound, "of roof", "flash", "notes"});
  std::vector<std::vector<std::string>> lines;
  for (const ResultRow& row : rows) {
    ASSIGN_OR_RETURN(const v1::GetResultResponse details, provenance(row));
    std::vector<std::string>& line = lines.emplace_back();
    for (const Column* label : labels) line.push_back(varies(*label) ? text_of(row, *label) : "");
    const std::optional<double> flash = row.Number(col::kFlashAttn);
    std::set<std::string> notes = CaveatsOf(row);
    if (row.HasFlag("unchecked")) notes.insert("unchecked");
    line.insert(line.end(), {TestName(row), Shown(row, col::kTokensPerSec, ThreeDigits),
                             SpreadText(row, details), row.Text(col::kBound), RoofShareText(row),
                             !flash       ? ""
                             : *flash > 0 ? "on"
                                          : "off",
                             Printable(absl::StrJoin(notes, ","))});
  }
  return Wrapped(absl::StrJoin(shared, ", "), "  ") + AlignedTable(headings, lines, "  ");
}

const ResultRow* FirstWithFlag(const Rows& rows, std::string_view flag) {
  const auto found =
      std::ranges::find_if(rows, [&](const ResultRow& row) { return row.HasFlag(flag); });
  return found != rows.end() ? &*found : nullptr;
}

std::string HardwareAdvice(const Point& point) {
  const Remedies gains = RemediesFor(point);
  const std::string test = TestName(point.row);
  if (gains.twice_the_bandwidth >= std::max(gains.twice_the_compute, gains.half_the_launch_cost))
    return absl::StrCat("a smaller quantization, or faster memory. A step of ", test, " moves ",
                        HumanBytes(point.cost.bytes()), ", and half of that would give about ",
                        RoughlyTimes(gains.twice_the_bandwidth), ".");
  if (gains.twice_the_compute >= gains.half_the_launch_cost)
    return absl::StrCat("more cores, or a faster GPU. Twice the FLOP/s would give ", test,
                        " about ", RoughlyTimes(gains.twice_the_compute), ".");
  return absl::StrCat("larger batches, since the time of ", test, " goes to launching kernels.");
}

// Empty if nothing is known to help.
std::string Advice(const Rows& rows, const std::vector<Explanation>& explanations) {
  if (const ResultRow* row = FirstWithFlag(rows, kMissingInstructionsFlag))
    return absl::StrCat(
        "build ", Printable(row->Text(col::kEngine)),
        " for this CPU, as with `cmake -DGGML_NATIVE=ON`. This build leaves its vector "
        "instructions unused.");
  for (const char* flag : {"contended", "throttled"}) {
    if (FirstWithFlag(rows, flag) != nullptr)
      return absl::StrCat("a machine that is not ", flag,
                          ". `coordinator health` names the cause.");
  }
  // The user's engine is the other one, if there are two.
  const bool has_other = std::ranges::any_of(
      rows, [](const ResultRow& row) { return row.Text(col::kEngine) != kOwnEngine; });
  std::vector<const Point*> points;
  for (const Explanation& explanation : explanations) {
    for (const Point* point : explanation.points()) {
      if (!has_other || point->row.Text(col::kEngine) != kOwnEngine) points.push_back(point);
    }
  }
  if (points.empty()) return "";
  const Point& lowest = *std::ranges::min(points, {}, &Point::roof_fraction);
  if (lowest.row.Text(col::kBound) == "software")
    return absl::StrCat("better software or settings, which `coordinator tune` looks for. ",
                        Printable(lowest.row.Text(col::kEngine)), " gives ", TestName(lowest.row),
                        " only ", Percent(lowest.roof_fraction()),
                        " of what this hardware allows.");
  return HardwareAdvice(*std::ranges::max(points, {}, [](const Point* point) {
    return std::pair(point->row.phase().times_steps, point->cost.bytes());
  }));
}

}  // namespace

absl::StatusOr<std::string> BenchText(const Rows& rows, const ProvenanceSource& provenance) {
  std::string text;
  for (const Rows& device : GroupRows(rows, {col::kDeviceId})) {
    text += Wrapped(DeviceText(device.front()));
    if (!device.front().phase().needs_server) {
      ASSIGN_OR_RETURN(const std::string table, TestsTable(device, provenance));
      text += table;
      continue;
    }
    for (const Rows& setup : GroupRows(device, SetupColumns()))
      text += Wrapped(SetupText(setup.front()), "  ") + ServingTable(setup);
  }
  ASSIGN_OR_RETURN(const std::vector<Explanation> explanations, ExplainRows(rows, provenance));
  ASSIGN_OR_RETURN(const std::vector<ServingExplanation> servers, ExplainServing(rows, provenance));
  text += "\n";
  if (!servers.empty()) text += Wrapped(BriefFinding(servers.front()));
  if (const std::string advice = Advice(rows, explanations); !advice.empty())
    return text + Wrapped("What would help most: " + advice);
  const std::string why = rows.front().Text(col::kCostNote);
  if (!servers.empty() || rows.front().Number(col::kRoofFraction)) return text;
  return text + Wrapped("No verdict: " +
                        (why.empty() ? "nothing has probed this device" : Printable(why)) + ".");
}

}  // namespace ridgeline
