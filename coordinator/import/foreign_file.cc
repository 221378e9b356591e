#include "coordinator/import/foreign_file.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "common/statistics/means.h"
#include "common/system/status.h"
#include "common/text/decoding.h"
#include "common/text/line_error.h"
#include "common/text/text.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "measure/columns.h"
#include "measure/statistics.h"
#include "measure/work.h"
#include "measure/work_cost.h"
#include "model/families/family.h"
#include "storage/results.h"

namespace ridgeline {
namespace {

std::optional<ForeignFile> ReadTables(std::string_view text, const ImportHints& hints) {
  std::optional<ForeignFile> first;
  std::set<int64_t> read;
  std::set<int64_t> unread;
  for (const ForeignFormat& format : kForeignFormats) {
    std::optional<ForeignFile> file =
        format.read_tables != nullptr ? format.read_tables(text) : std::nullopt;
    if (!file) continue;
    read.merge(file->tables);
    unread.merge(file->passed_over);
    const auto has_model = [](const ForeignRow& row) {
      return row.cells.contains("model") && row.cells.at("model").index() != 0;
    };
    if (!first || first->rows.empty()) {
      first = std::move(file);
    } else if (hints.model.empty() && std::ranges::none_of(file->rows, has_model)) {
      first->notes.push_back(
          absl::StrCat("its ", file->source,
                       " rows name no model, and were passed over; give one with --model"));
    } else if (!file->rows.empty()) {
      first->notes.insert(first->notes.end(), file->notes.begin(), file->notes.end());
      first->further.push_back(*std::move(file));
    }
  }
  for (const int64_t line : unread) {
    if (first && !read.contains(line))
      first->notes.push_back(
          absl::StrCat("the table at line ", line, " is of another kind, and was passed over"));
  }
  return first;
}

// Says which it is, if it comes from a tool or has a look that the last message would claim.
[[noreturn]] void RefuseFormat(std::string_view text) {
  if (const size_t at = text.find("t_s_req_mean"); at != std::string_view::npos)
    throw LineError(1 + std::ranges::count(text.substr(0, at), '\n'),
                    "this looks like llama-benchy's CSV, which cannot be imported; save its "
                    "results as JSON or Markdown");
  if (text.find("ggml_") != std::string_view::npos)
    throw LineError(1, "this is a log of llama.cpp with no table of results; did the run finish?");
  std::string tools;
  for (const ForeignFormat& format : kForeignFormats)
    absl::StrAppend(&tools, format.tool, format.tool.empty() ? "" : ", ");
  throw LineError(1, "this is no export of Ridgeline's, output of ", tools,
                  "or table with the headings sequence_length, batch_size and latency_s");
}

ForeignFile ReadAnyFormat(std::string_view text, const ImportHints& hints) {
  if (auto file = ReadTables(text, hints)) return *std::move(file);
  if (auto file = ReadLlamaBenchSql(text)) return *std::move(file);
  std::vector<std::string> notes;
  const JsonObjects objects = FindObjects(text, notes);
  const auto* const format = std::ranges::find_if(kForeignFormats, [&](const ForeignFormat& one) {
    return !objects.empty() && one.owns != nullptr && one.owns(objects.front().second);
  });
  if (format == std::end(kForeignFormats)) RefuseFormat(text);
  ForeignFile file = format->read_objects(objects);
  file.notes.insert(file.notes.begin(), notes.begin(), notes.end());
  return file;
}

// llama-bench's five samples are too few for ranks, so under six are taken as log-normal.
std::optional<Interval> IntervalOf(std::vector<double> samples, const Summary& summary) {
  if (summary.interval || samples.size() < 3) return summary.interval;
  for (double& sample : samples) sample = std::log(sample);
  const double reach = MeanReach(samples);
  return Interval{std::min(summary.median, std::exp(Mean(samples) - reach)),
                  std::max(summary.median, std::exp(Mean(samples) + reach))};
}

void AddTimes(ForeignRow& row) {
  if (row.cells.contains("latency_s") || row.cells["phase"] == Cell("serve")) return;
  if (row.samples.empty()) {
    row.cells["latency_s"] = row.cells["latency_mean_s"];
    row.flags.emplace_back("mean-only");
    return;
  }
  std::vector<Sample> samples;
  samples.reserve(row.samples.size());
  for (const double seconds : row.samples)
    samples.push_back({.round = std::ssize(samples), .latency_s = seconds});
  const Summary summary = Summarize(samples);
  row.cells.insert({{"samples", std::ssize(samples)},
                    {"latency_s", summary.median},
                    {"latency_p90_s", CellOf(summary.p90)},
                    {"latency_p99_s", CellOf(summary.p99)}});
  if (const auto interval = IntervalOf(row.samples, summary))
    row.cells.insert({{"latency_low_s", interval->low}, {"latency_high_s", interval->high}});
}

// Only where the tool is known to do the work that the cost model counts. Others' forward passes
// may lack the head, and their prefills compute more logits than the last.
void AddCost(const Architecture& shape, const std::string& source, ForeignRow& row) {
  const std::string phase = ExactText(row.cells["phase"]);
  const auto* latency_s = std::get_if<double>(&row.cells["latency_s"]);
  if (latency_s == nullptr || source == "table" ||
      (source != "study-csv" &&
       (phase != "decode" || ExactText(row.cells["kernels"]).starts_with("num_beams"))))
    return;
  const auto count = [&](const char* column) {
    return row.cells[column].index() == 0 ? 0 : std::get<int64_t>(row.cells[column]);
  };
  const Work c{ParsePhase(phase), count("sequence_length"), count("batch_size"),
               count("new_tokens")};
  const std::string precision = ExactText(row.cells["precision"]);
  const bool sized =
      row.cells["quantization"].index() == 0 && std::ranges::count(kPrecisionNames, precision) > 0;
  const Cost cost = CostOf(shape, sized ? ParsePrecision(precision) : Precision::kFp32, c);
  if (cost.flops() > 1e18)
    throw LineError(row.line, "no run is that large; check sequence_length and batch_size");
  row.cells.insert({{"flops", int64_t{std::llround(cost.flops())}},
                    {"gflops_per_sec", cost.flops() / *latency_s / 1e9}});
  row.cells["cost_basis"] = "architecture";
  if (!sized) return;
  row.cells.insert({{"bytes", int64_t{std::llround(cost.bytes())}},
                    {"intensity", cost.flops() / cost.bytes()},
                    {"gbytes_per_sec", cost.bytes() / *latency_s / 1e9}});
}

// Other models keep the file's own spelling, on which their stored keys rest.
const NamedModel* FindPublishedGpt2(const Cell& name) {
  const NamedModel* const named = FindNamedModel(ExactText(name));
  return named != nullptr && named->shape.family == kGpt2Family ? named : nullptr;
}

void Complete(ForeignFile& file, const ImportHints& hints) {
  std::set<std::string> overruled;
  for (ForeignRow& row : file.rows) {
    for (const auto& [column, hint] :
         {std::pair("model", hints.model), std::pair("device_name", hints.device_name)}) {
      Cell& cell = row.cells[column];
      if (cell.index() == 0) cell = TextOrNull(ValidUtf8(hint));
      if (!hint.empty() && cell != Cell(ValidUtf8(hint))) overruled.insert(column);
      const auto first = row.first_reading.find(column);
      if (first != row.first_reading.end() && first->second.index() == 0)
        first->second = TextOrNull(ValidUtf8(hint));
    }
    CheckSizes(row);
    if (row.cells["model"].index() == 0)
      throw LineError(row.line,
                      "the row names no model; give one with --model, as in --model gpt2-small");
    AddTimes(row);
    Cell& first_model = row.first_reading.try_emplace("model", row.cells["model"]).first->second;
    if (const NamedModel* named = FindPublishedGpt2(first_model))
      first_model = std::string(named->name);
    row.first_reading.try_emplace("kernels", row.cells["kernels"]);
    if (const NamedModel* named = FindPublishedGpt2(row.cells["model"])) {
      row.cells["model"] = std::string(named->name);
      row.cells["workload"] = kGpt2Family;
      AddCost(named->shape, file.source, row);
    }
    std::ranges::sort(row.flags);
    row.flags.erase(std::ranges::unique(row.flags).begin(), row.flags.end());
    row.cells.insert({{"status", "ok"}, {"flags", TextOrNull(absl::StrJoin(row.flags, ","))}});
  }
  TellApart(file.rows);
  for (const std::string& column : overruled)
    file.notes.push_back("its own " + column + " was kept, since a flag only fills gaps");
}

absl::Status SendSweep(const ForeignFile& file, const std::string& name, int64_t sweep_id,
                       int64_t& results, const RecordSink& sink) {
  const FileIdentity identity = IdentityOf(file);
  v1::Record record;
  v1::ExportedSweep& sweep = *record.mutable_sweep();
  sweep.set_sweep_id(sweep_id);
  sweep.set_uid(identity.uid);
  sweep.set_first_uid(identity.first_uid);
  sweep.set_name(ValidUtf8(std::filesystem::path(name).stem().string()) +
                 (sweep_id > 1 ? "-" + file.source : ""));
  sweep.set_file_name(ValidUtf8(name));
  sweep.set_source(file.source);
  RETURN_IF_ERROR(sink(record));

  const std::vector<std::string> columns = ColumnNames();
  for (size_t i = 0; i < file.rows.size(); ++i) {
    std::map<std::string, Cell> cells = file.rows[i].cells;
    cells.insert({{"sweep_id", sweep_id}, {"result_id", ++results}});
    record.Clear();
    v1::ExportedResult& result = *record.mutable_result();
    result.set_key(identity.keys[i]);
    for (const std::string& column : columns)
      *result.mutable_row()->add_values() = storage::ValueOf(cells[column]);
    for (const double seconds : file.rows[i].samples)
      result.mutable_details()->add_samples()->set_latency_s(seconds);
    RETURN_IF_ERROR(sink(record));
  }
  return absl::OkStatus();
}

}  // namespace

void CheckSizes(const ForeignRow& row) {
  constexpr int64_t kLargest = int64_t{1} << 24;
  for (const char* column : {"sequence_length", "batch_size", "new_tokens", "cached_tokens"}) {
    if (!row.cells.contains(column) || row.cells.at(column) <= Cell(kLargest)) continue;
    throw LineError(row.line, "no run is that large: ", column, " is ",
                    ExactText(row.cells.at(column)), ", and the limit is ", kLargest,
                    "; correct it");
  }
}

absl::StatusOr<ForeignFile> ReadForeignFile(std::string_view bytes, const std::string& name,
                                            const ImportHints& hints) {
  if (bytes.empty()) return absl::InvalidArgumentError(name + " is empty; did the run finish?");
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    return absl::InvalidArgumentError(name + " is a workbook or an archive; save the sheet as CSV");
  if (bytes.starts_with("\x1F\x8B"))
    return absl::InvalidArgumentError(name + " is compressed; unpack it with gunzip");
  if (bytes.starts_with("SQLite format"))
    return absl::InvalidArgumentError(name +
                                      " is a database; run `coordinator export --db` on it first");
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes, name));
  try {
    ForeignFile file = ReadAnyFormat(text, hints);
    if (file.rows.empty())
      return absl::InvalidArgumentError(name +
                                        " holds no result that succeeded; did the run finish?");
    Complete(file, hints);
    for (ForeignFile& part : file.further) Complete(part, hints);
    return file;
  } catch (const LineError& error) {
    return absl::InvalidArgumentError(absl::StrCat(name, ":", error.what()));
  }
}

absl::Status SendForeignFile(const ForeignFile& file, const std::string& name,
                             const RecordSink& sink) {
  const std::vector<std::string> columns = ColumnNames();
  v1::Record record;
  record.mutable_start()->mutable_columns()->Assign(columns.begin(), columns.end());
  RETURN_IF_ERROR(sink(record));
  int64_t sweeps = 0;
  int64_t results = 0;
  RETURN_IF_ERROR(SendSweep(file, name, ++sweeps, results, sink));
  for (const ForeignFile& part : file.further)
    RETURN_IF_ERROR(SendSweep(part, name, ++sweeps, results, sink));
  record.mutable_end()->set_results(results);
  return sink(record);
}

}  // namespace ridgeline
