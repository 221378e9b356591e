// The study's CSV: the mean of 20 fp32 forward passes of Transformers, with all logits.
#include <absl/strings/str_cat.h>

#include <cmath>

#include "common/text/line_error.h"
#include "coordinator/import/formats.h"
#include "coordinator/import/identity.h"

namespace ridgeline {
namespace {

ForeignRow RowOf(const Fields& fields) {
  const int64_t length = fields.Whole("sequence_length", 1);
  const int64_t batch = fields.Whole("batch_size", 1);
  const double latency_s = fields.Positive("latency_s");
  const double implied = static_cast<double>(length) * batch / latency_s;
  const double rate = fields.Has("tokens_per_sec") ? fields.Positive("tokens_per_sec") : implied;
  if (std::abs(rate / implied - 1) > 0.01) {
    throw LineError(fields.line,
                    absl::StrCat("tokens_per_sec is ", rate,
                                 ", but sequence_length × batch_size ÷ latency_s is ", implied,
                                 "; a spreadsheet may have rounded them or misread their decimal "
                                 "marks, so import the original file"));
  }
  return {fields.line,
          {{"model", TextOrNull(fields.Text("model"))},
           {"phase", "forward"},
           {"precision", "fp32"},
           {"sequence_length", length},
           {"batch_size", batch},
           {"latency_mean_s", latency_s},
           {"tokens_per_sec", rate}}};
}

}  // namespace

std::optional<ForeignFile> ReadStudyTable(std::string_view text) {
  const auto table = FindTable(text, {"sequence_length", "batch_size", "latency_s"}, "phase");
  if (!table) return std::nullopt;
  ForeignFile file{
      .source = "study-csv", .passed_over = table->passed_over, .tables = table->headers};
  for (const Fields& fields : table->rows) {
    // Some columns of `coordinator query` have these headings too, and any phase.
    for (const char* foreign : {"precision", "sweep_id", "result_id"}) {
      if (fields.Has(foreign))
        throw LineError(
            fields.line,
            absl::StrCat(
                "the study's CSV has no column ", foreign,
                "; add the column phase, or carry Ridgeline's results with `coordinator export`"));
    }
    ForeignRow& row = file.rows.emplace_back(RowOf(fields));
    for (const auto& [name, value] : fields.values) {
      if (!row.cells.contains(name) && name != "latency_s")
        row.settings[name] = PlainSetting(value);
    }
  }
  return file;
}

}  // namespace ridgeline
