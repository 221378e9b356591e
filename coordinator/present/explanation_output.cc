#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <iostream>

#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/explanation_text.h"
#include "coordinator/present/result_table.h"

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
  std::vector<const Key*> keys = CountKeys();
  std::erase(keys, FindKey(col::kBatchSize));
  std::vector<std::vector<std::string>> rows;
  for (const Series& series : explanation.series) {
    const ResultRow& first = series.points.front().row;
    const ResultRow& last = series.points.back().row;
    const std::string levels_off = ExactText(CellOf(LevelsOffAtBatch(series)));
    std::vector<std::string>& row = rows.emplace_back();
    for (const Key* key : keys) row.push_back(first.Text(key->column));
    row.insert(
        row.end(),
        {FromTo(first.Text(col::kBatchSize), last.Text(col::kBatchSize)),
         FromTo(first.Text(col::kBound), last.Text(col::kBound)),
         FromTo(Shown(first, col::kRoofFraction, Percent),
                Shown(last, col::kRoofFraction, Percent)),
         series.compute_from_batch ? std::to_string(*series.compute_from_batch) : "-",
         levels_off.empty() ? "-" : levels_off, ThreeDigits(series.fastest().tokens_per_sec())});
  }
  Columns headings;
  for (const Key* key : keys) headings.emplace_back(FindColumn(key->column)->heading);
  return AlignedTable(Union(headings, {"batch", col::kBound, "of roof", "compute from",
                                       "level from", "best tokens/s"}),
                      rows, "  ");
}

std::string CountersTable(const ProfiledCase& profile) {
  std::vector<std::vector<std::string>> rows;
  double counted = 0;
  double modelled = 0;
  for (const v1::OperatorProfile& op : profile.operators) {
    if (!op.has_dram_bytes() && !op.has_occupancy()) continue;
    rows.push_back({op.name(), HumanBytes(op.bytes()),
                    op.has_dram_bytes() ? HumanBytes(op.dram_bytes()) : "",
                    op.has_l2_hit_rate() ? Percent(op.l2_hit_rate()) : "",
                    op.has_occupancy() ? Percent(op.occupancy()) : "", op.stall_reason()});
    counted += op.dram_bytes();
    if (op.has_dram_bytes()) modelled += op.bytes();
  }
  std::string text;
  if (modelled > 0) {
    text = Wrapped(
        absl::StrCat("The GPU counted ", HumanBytes(counted), " of DRAM traffic, ",
                     Times(counted / modelled), " the modelled ", HumanBytes(modelled), ":"),
        "  ");
  }
  if (!rows.empty())
    text += AlignedTable({"operator", "modelled", "counted", "L2 hits", "occupancy", "main stall"},
                         rows, "  ");
  if (const std::string error = profile.row.Text(col::kCountersError); !error.empty())
    text += Wrapped("GPU counters are missing: " + Printable(error) + ".", "  ");
  return text.empty() ? "" : "\n" + text;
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
         AlignedTable({"operator", "launches", "time", "share", "MFLOP", col::kBytes, col::kRoof,
                       "of roof", col::kBound},
                      rows, "  ");
}

// NULL where a `software` verdict gives scaling nothing to check.
Cell ScalingCell(const Doubling& doubling) {
  if (!doubling.hardware_bound) return {};
  return doubling.agrees() ? "agrees" : "disagrees";
}

}  // namespace

std::string Bullets(const std::string& heading, const std::vector<std::string>& findings) {
  std::string text = Wrapped(heading) + "\n";
  for (const std::string& finding : findings) text += Wrapped(finding, "    ").replace(2, 1, "•");
  return text;
}

std::string TextOfFailed(const Rows& rows, size_t most_causes) {
  return Bullets(
      absl::StrCat("Failed or unfinished: ", Counted(std::ssize(rows), "case"),
                   ". `coordinator query --columns main,status,error` has each in full."),
      FailureFindings(rows, most_causes));
}

std::string TextOfBorrowers(const Rows& rows) {
  std::vector<std::vector<std::string>> lines;
  for (const ResultRow& row : rows) {
    if (!row.Number(col::kRoofFraction)) continue;
    lines.push_back(
        {Shortened(Printable(row.Text(col::kModel)), 26), Printable(row.Text(col::kPrecision)),
         WorkText(row), Shown(row, col::kTokensPerSec, ThreeDigits),
         Shown(row, col::kGbytesPerSec, ThreeDigits), row.Text(col::kBound), RoofShareText(row)});
  }
  std::string text = Bullets(DeviceText(rows.front()), FindingsOfBorrowers(rows));
  if (lines.empty()) return text;
  return text + "\n" +
         AlignedTable(
             {col::kModel, col::kPrecision, "case", "tokens/s", "GB/s", col::kBound, "of roof"},
             lines, "  ");
}

std::string TextOf(const ScalingStudy& study) { return Bullets(HeadingOf(study), Findings(study)); }

std::string TextOf(const ServingExplanation& server) {
  return Bullets(HeadingOf(server), Findings(server)) + "\n" + ServingTable(server.rows);
}

std::string TextOf(const Explanation& explanation) {
  std::string text = Bullets(HeadingOf(explanation), Findings(explanation));
  text += "\n" + SeriesTable(explanation);
  for (const ProfiledCase& profile : explanation.profiles)
    text += "\n" + ProfileTable(profile) + CountersTable(profile);
  return text;
}

std::string TextOf(const Experiment& experiment) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(experiment.outcomes.size());
  for (const Outcome& outcome : experiment.outcomes) {
    rows.push_back({outcome.series, outcome.x ? absl::StrCat(*outcome.x) : "",
                    ThreeDigits(outcome.value), outcome.note,
                    Shortened(Printable(outcome.row.Text(col::kFlags)), 18)});
  }
  std::string text = Bullets(experiment.Heading(), experiment.findings);
  if (rows.empty()) return text;
  return text + "\n" +
         AlignedTable({"case", std::string(experiment.x_unit), std::string(experiment.value_unit),
                       "notes", col::kFlags},
                      rows, "  ");
}

void PrintOutcomes(const std::vector<Experiment>& experiments, Format format) {
  const auto writer =
      RowWriter::Create(format,
                        {"experiment", col::kSweepId, col::kDeviceId, "subject", col::kResultId,
                         "series", "x", "x_unit", "value", "value_unit", "note", "findings"},
                        std::cout);
  for (const Experiment& one : experiments) {
    const auto write = [&](const Outcome* outcome) {
      std::vector<Cell> cells = {std::string(one.kind), one.example.At(col::kSweepId),
                                 one.example.At(col::kDeviceId), one.subject};
      if (outcome != nullptr) {
        cells.insert(cells.end(),
                     {outcome->row.At(col::kResultId), outcome->series, CellOf(outcome->x),
                      TextOrNull(std::string(one.x_unit)), outcome->value,
                      std::string(one.value_unit), TextOrNull(outcome->note)});
      }
      cells.resize(11);
      cells.emplace_back(absl::StrJoin(one.findings, " "));
      writer->Write(cells);
    };
    for (const Outcome& outcome : one.outcomes) write(&outcome);
    if (one.outcomes.empty()) write(nullptr);
  }
  writer->Finish();
}

void PrintExplainedCases(const std::vector<Explanation>& explanations,
                         const std::vector<Rows>& borrowers,
                         const std::vector<ScalingStudy>& studies,
                         const std::vector<ServingExplanation>& servers, Format format) {
  const Columns kept =
      Union({col::kResultId, col::kDeviceId, col::kDeviceName, col::kModel, col::kWeights,
             col::kPhase, col::kPrecision, col::kKernels, col::kThreads, col::kSequenceLength,
             col::kBatchSize, col::kNewTokens, col::kLatencyS, col::kTokensPerSec, col::kRoof,
             col::kRoofFraction, col::kBound, col::kFlags},
            CaseColumns());
  Columns columns = kept;
  columns.insert(columns.end(),
                 {"floor_s", "memory_floor_s", "compute_from_batch", "levels_off_at_batch",
                  "doubling_measured", "doubling_modelled", "scaling", "speedup_twice_compute",
                  "speedup_twice_bandwidth", "speedup_half_launch_cost", "basis", "scaling_fits",
                  "plateau_tokens_per_sec", "plateau_gflops_per_sec", "cache_fits_users"});
  const Columns bases = {col::kCostBasis, col::kCeilingBasis, col::kGpuShare, col::kCostNote};
  const auto writer = RowWriter::Create(format, Union(columns, bases), std::cout);
  const auto write = [&](const ResultRow& row, std::vector<Cell> cells) {
    cells.resize(columns.size());
    for (const Cell& cell : row.Select(bases)) cells.push_back(cell);
    writer->Write(cells);
  };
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
            {point.share_of_best() * point.latency_s(),
             point.cost.bytes() / point.roofs.bytes_per_second, CellOf(series.compute_from_batch),
             CellOf(LevelsOffAtBatch(series)), doubled ? Cell(doubling->measured) : Cell(),
             doubled ? Cell(doubling->modelled) : Cell(), doubled ? ScalingCell(*doubling) : Cell(),
             remedies.twice_the_compute, remedies.twice_the_bandwidth,
             remedies.half_the_launch_cost, "ceilings"});
        write(point.row, std::move(cells));
      }
    }
  }
  for (const ScalingStudy& study : studies) {
    for (const auto& [rows, plateau] : study.series) {
      for (const ResultRow& row : rows) {
        std::vector<Cell> cells = row.Select(kept);
        cells.resize(columns.size() - 5);
        cells.insert(cells.end(), {"scaling", TextOrNull(study.fits),
                                   plateau ? Cell(plateau->tokens_per_sec) : Cell(),
                                   plateau ? CellOf(plateau->gflops_per_sec) : Cell(), Cell()});
        write(row, std::move(cells));
      }
    }
  }
  const ColumnIndex index(columns);
  for (const ServingExplanation& server : servers) {
    for (const ResultRow& row : server.rows) {
      std::vector<Cell> cells = row.Select(columns);
      cells[index.Of("compute_from_batch")] = CellOf(server.compute_from_users);
      cells[index.Of("cache_fits_users")] = CellOf(server.cache_fits_users);
      if (row.has_own_ceilings()) cells[index.Of("basis")] = "ceilings";
      write(row, std::move(cells));
    }
  }
  for (const Rows& device : borrowers) {
    for (const ResultRow& row : device) {
      const bool is_studied = !row.own() && !row.Number(col::kRoofFraction);
      std::vector<Cell> cells = row.Select(columns);
      cells[index.Of("basis")] = row.At(col::kCeilingBasis);
      if (!is_studied && !row.phase().needs_server) write(row, std::move(cells));
    }
  }
  writer->Finish();
}

}  // namespace ridgeline
