// Any table whose headings are columns of the `results` view.

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <set>

#include "common/text/line_error.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"
#include "coordinator/import/text_table.h"
#include "measure/columns.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

// These mean something only in their own database, or beside its samples and ceilings.
bool StaysBehind(const Column& column) {
  static const std::set<std::string_view> names = {"sweep_id",
                                                   "result_id",
                                                   "labels",
                                                   "status",
                                                   "error",
                                                   "turn_group",
                                                   "roof",
                                                   "roof_fraction",
                                                   "bound",
                                                   "peak_gflops_per_sec",
                                                   "peak_gbytes_per_sec",
                                                   "ceiling_share",
                                                   "ceiling_basis"};
  return column.of == Of::kSweep || names.contains(column.name);
}

Cell CellIn(const Fields& fields, const Column& column) {
  static const std::set<std::string_view> counts = {"samples", "flops", "bytes",
                                                    "peak_memory_bytes"};
  const std::string name(column.name);
  if (name == "measured_at") return fields.Time(name);
  if (name == "precision" || name == "kv_type") return CanonicalPrecision(fields.Text(name));
  if (!column.is_numeric()) return fields.Text(name);
  if (name == "sequence_length") return fields.Whole(name, 0);
  if (name == "request_rate") return fields.Positive(name);
  if (FindKey(name) != nullptr || counts.contains(name))
    return CountOrNull(fields.Whole(name, name == "batch_size" ? 1 : 0));
  if (name == "failed_requests") return fields.Whole(name, 0);
  return name.starts_with("latency") || name.ends_with("_per_sec") ? fields.Positive(name)
                                                                   : fields.Amount(name);
}

// Either gives the other.
void AddRates(const Fields& fields, ForeignRow& row) {
  const std::string phase = absl::AsciiStrToLower(fields.Text("phase"));
  row.cells["phase"] = phase;
  const bool is_both = phase == "prefill+decode";
  if (!is_both && std::ranges::count(kPhaseNames, phase) == 0)
    throw LineError(fields.line, "the phase '", Shortened(Printable(phase), 40),
                    "' is unknown; give ", absl::StrJoin(kPhaseNames, ", "));
  Work work{is_both ? Phase::kPrefill : ParsePhase(phase),
            fields.Whole("sequence_length", phase == "decode" ? 0 : 1),
            fields.Whole("batch_size", 1)};
  if (is_both || work.phase == Phase::kGenerate) work.new_tokens = fields.Whole("new_tokens", 1);
  CheckSizes(row);
  if (work.phase == Phase::kServe) {
    fields.Positive("tokens_per_sec");  // No latency gives it.
    return;
  }
  const double tokens = TokensPerLatency(work) + (is_both ? work.new_tokens * work.batch_size : 0);
  if (!fields.Has("latency_s") && !fields.Has("latency_mean_s")) {
    row.cells["latency_mean_s"] = tokens / fields.Positive("tokens_per_sec");
    return;
  }
  const double implied =
      tokens / fields.Positive(fields.Has("latency_s") ? "latency_s" : "latency_mean_s");
  const double rate =
      std::get<double>(row.cells.try_emplace("tokens_per_sec", implied).first->second);
  // A tool may take its rate from the mean, and its latency from the median.
  if (rate < implied / 1.5 || rate > implied * 1.5) {
    throw LineError(fields.line, "tokens_per_sec is ", rate, ", but the latency gives ", implied,
                    "; latency_s is in seconds, and for decode of one step, so correct or remove "
                    "one of the two");
  }
}

ForeignRow RowOfResult(const Fields& fields) {
  ForeignRow row{.line = fields.line};
  for (const auto& [name, text] : fields.values) {
    const Column* const column = FindColumn(name);
    if (column == nullptr) {
      row.settings[name] = PlainSetting(text);
    } else if (name == "flags") {
      for (const std::string_view flag :
           absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty()))
        row.flags.emplace_back(flag);
    } else if (!StaysBehind(*column)) {
      row.cells[name] = CellIn(fields, *column);
      if (!column->is_numeric() && column->of != Of::kResult)
        absl::StrAppend(&row.evidence, name, "=", ExactText(row.cells[name]), "\n");
    }
  }
  AddRates(fields, row);
  if (fields.Has("latency_low_s") || fields.Has("latency_high_s")) {
    const double median = fields.Positive("latency_s");
    if (fields.Positive("latency_low_s") > median || fields.Positive("latency_high_s") < median)
      throw LineError(fields.line,
                      "latency_s lies outside latency_low_s and latency_high_s; correct them");
  }
  return row;
}

}  // namespace

std::optional<ForeignFile> ReadResultsTable(std::string_view text) {
  const auto table = FindTable(text, {"phase", "sequence_length", "batch_size"});
  if (!table) return std::nullopt;
  ForeignFile file{.source = "table", .passed_over = table->passed_over, .tables = table->headers};
  int64_t left_out = 0;
  for (const Fields& fields : table->rows) {
    if ((fields.Has("status") && fields.Text("status") != "ok") ||
        fields.Text("workload") == kMatmulWorkload) {
      ++left_out;
    } else {
      file.rows.push_back(RowOfResult(fields));
    }
  }
  if (left_out > 0)
    file.notes.push_back(
        absl::StrCat("rows that are not ok, or of no model, and were left out: ", left_out));
  return file;
}

}  // namespace ridgeline
