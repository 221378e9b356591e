#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <iostream>

#include "common/clock.h"
#include "common/status.h"
#include "common/text.h"
#include "coordinator/analysis/explanation_text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/cli/connection.h"
#include "coordinator/cli/filters.h"

namespace ridgeline {
namespace {

// The value at the smallest batch and, if it differs, at the largest.
std::string FromTo(const std::string& first, const std::string& last) {
  return first == last ? first : first + " → " + last;
}

std::optional<int64_t> LevelsOffAtBatch(const Series& series) {
  if (!series.levels_off_at) return std::nullopt;
  return series.points[*series.levels_off_at].work.batch_size;
}

std::string SeriesTable(const Explanation& explanation) {
  std::vector<std::vector<std::string>> rows;
  for (const Series& series : explanation.series) {
    const ResultRow& first = series.points.front().row;
    const ResultRow& last = series.points.back().row;
    const std::string levels_off = ExactText(CellOf(LevelsOffAtBatch(series)));
    rows.push_back(
        {first.Text("sequence_length"), first.Text("new_tokens"),
         FromTo(first.Text("batch_size"), last.Text("batch_size")),
         FromTo(first.Text("bound"), last.Text("bound")),
         FromTo(Shown(first, "roof_fraction", Percent), Shown(last, "roof_fraction", Percent)),
         series.compute_from_batch ? std::to_string(*series.compute_from_batch) : "-",
         levels_off.empty() ? "-" : levels_off, ThreeDigits(series.fastest().tokens_per_sec())});
  }
  return AlignedTable(
      {"seq", "new", "batch", "bound", "of roof", "compute from", "level from", "best tokens/s"},
      rows, "  ");
}

std::string ProfileTable(const ProfiledCase& profile) {
  double total = 0;
  for (const v1::OperatorProfile& op : profile.operators) total += op.seconds();
  std::vector<std::vector<std::string>> rows;
  rows.reserve(profile.operators.size());
  for (const v1::OperatorProfile& op : profile.operators) {
    rows.push_back({op.name(), absl::StrCat(op.launches()), HumanLatency(op.seconds()),
                    Percent(op.seconds() / total),
                    op.flops() > 0 ? ThreeDigits(op.flops() / 1e6) : "-", HumanBytes(op.bytes()),
                    op.roof(), op.has_roof_fraction() ? Percent(op.roof_fraction()) : "",
                    op.bound()});
  }
  return Wrapped(absl::StrCat("Operators of ", WorkText(profile.row), ", from a separate run of ",
                              HumanLatency(total), ":"),
                 "  ") +
         AlignedTable({"operator", "launches", "time", "share", "MFLOP", "bytes", "roof", "of roof",
                       "bound"},
                      rows, "  ");
}

std::string Text(const Explanation& explanation) {
  const ResultRow& row = explanation.smallest().row;
  std::string text =
      Wrapped(absl::StrCat(DeviceText(row), ": ", row.Text("phase"), " of ", SetupText(row))) +
      "\n";
  for (const std::string& finding : Findings(explanation))
    text += Wrapped(finding, "    ").replace(2, 1, "•");
  text += "\n" + SeriesTable(explanation);
  for (const ProfiledCase& profile : explanation.profiles) text += "\n" + ProfileTable(profile);
  return text;
}

// NULL where a `software` verdict gives scaling nothing to check.
Cell ScalingCell(const Doubling& doubling) {
  if (!doubling.hardware_bound) return {};
  return doubling.agrees() ? "agrees" : "disagrees";
}

// A row for each case, with what is known of its series.
void WriteRows(const std::vector<Explanation>& explanations, Format format) {
  const std::vector<std::string> kept = {
      "result_id", "device_id",      "device_name", "model",           "weights",    "phase",
      "precision", "kernels",        "threads",     "sequence_length", "batch_size", "new_tokens",
      "latency_s", "tokens_per_sec", "roof",        "roof_fraction",   "bound",      "flags"};
  std::vector<std::string> columns = kept;
  columns.insert(columns.end(),
                 {"floor_s", "memory_floor_s", "compute_from_batch", "levels_off_at_batch",
                  "doubling_measured", "doubling_modelled", "scaling", "speedup_twice_compute",
                  "speedup_twice_bandwidth", "speedup_half_launch_cost"});
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const Explanation& explanation : explanations) {
    for (const Series& series : explanation.series) {
      for (const Point& point : series.points) {
        const auto doubling =
            std::ranges::find(series.doublings, point.work.batch_size, &Doubling::batch_size);
        const bool doubled = doubling != series.doublings.end();
        const Remedies remedies = RemediesFor(point);
        std::vector<Cell> cells = point.row.Select(kept);
        cells.insert(
            cells.end(),
            {point.roof_fraction() * point.latency_s(),
             point.cost.bytes() / point.roofs.bytes_per_second, CellOf(series.compute_from_batch),
             CellOf(LevelsOffAtBatch(series)), doubled ? Cell(doubling->measured) : Cell(),
             doubled ? Cell(doubling->modelled) : Cell(), doubled ? ScalingCell(*doubling) : Cell(),
             remedies.twice_the_compute, remedies.twice_the_bandwidth,
             remedies.half_the_launch_cost});
        writer->Write(cells);
      }
    }
  }
  writer->Finish();
}

}  // namespace

absl::Status Explain(const Endpoint& endpoint, const FilterFlags& filters, Format format) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters, SystemClock().Now()));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
  ASSIGN_OR_RETURN(const std::vector<ResultRow> rows, connection->AllResults(filter));
  ASSIGN_OR_RETURN(const std::vector<Explanation> explanations,
                   ExplainRows(rows, connection->Provenance()));
  if (format == Format::kTable) {
    std::cout << absl::StrJoin(explanations, "\n",
                               [](std::string* out, const Explanation& one) { *out += Text(one); });
  } else {
    WriteRows(explanations, format);
  }
  int64_t left_out = std::ssize(rows);
  for (const Explanation& explanation : explanations) left_out -= std::ssize(explanation.points());
  if (rows.empty()) std::cerr << "No results match.\n";
  if (left_out > 0) {
    std::cerr << "\nLeft out " << Counted(left_out, "result")
              << " with no verdict, or with a newer result of the same case.\n";
  }
  return absl::OkStatus();
}

}  // namespace ridgeline
