#include "coordinator/cli/result_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <array>
#include <iostream>

#include "common/status.h"
#include "common/text.h"
#include "coordinator/analysis/row_text.h"
#include "storage/result_query.h"

namespace ridgeline {
namespace {

std::string Uncertainty(const ResultRow& row) {
  const auto low = row.Number("latency_low_s");
  const auto high = row.Number("latency_high_s");
  if (!low || !high) return "";
  const double percent = 100 * (*high - *low) / 2 / *row.Number("latency_s");
  return absl::StrFormat("±%.*f%%", percent < 10 ? 1 : 0, percent);
}

std::string Section(const std::vector<ResultRow>& rows) {
  std::vector<std::string> errors;
  std::vector<std::vector<std::string>> lines;
  for (const ResultRow& row : rows) {
    std::string note = row.Text("flags");
    if (!row.ok()) {
      auto error = std::ranges::find(errors, row.Text("error"));
      if (error == errors.end()) error = errors.insert(error, row.Text("error"));
      note = absl::StrCat(row.Text("status"), " [", error - errors.begin() + 1, "]");
    }
    lines.push_back({row.Text("phase"), row.Text("sequence_length"), row.Text("batch_size"),
                     row.Text("new_tokens"), Shown(row, "latency_s", HumanLatency),
                     Uncertainty(row), Shown(row, "tokens_per_sec", ThreeDigits), row.Text("bound"),
                     Shown(row, "roof_fraction", Percent), Shortened(Printable(note), 23)});
  }
  std::string text = "\n" + Wrapped(SetupText(rows.front()), "  ");
  text += AlignedTable(
      {"phase", "seq", "batch", "new", "latency", "95%", "tokens/s", "bound", "of roof", "notes"},
      lines, "  ");
  for (size_t i = 0; i < errors.size(); ++i) {
    text += Wrapped(absl::StrCat("[", i + 1, "] ", Printable(errors[i])), "  ");
  }
  return text;
}

}  // namespace

std::string ResultTable(const std::vector<ResultRow>& rows) {
  std::vector<std::string> blocks;
  for (const auto& device_rows : GroupRows(rows, std::array{"sweep_id", "device_id"})) {
    const ResultRow& first = device_rows.front();
    std::string block =
        Wrapped(absl::StrCat("Sweep ", first.Text("sweep_id"), " (",
                             Printable(first.Text("sweep_name")), ") on ", DeviceText(first)));
    const std::array setup = {"model", "weights", "precision", "kernels", "threads"};
    for (const auto& section : GroupRows(device_rows, setup)) block += Section(section);
    blocks.push_back(std::move(block));
  }
  return absl::StrJoin(blocks, "\n");
}

absl::StatusOr<int64_t> PrintResults(Connection& connection, const v1::ResultFilter& filter,
                                     std::vector<std::string> columns, Format format) {
  if (columns.empty() && format == Format::kTable) {
    ASSIGN_OR_RETURN(const std::vector<ResultRow> rows, connection.AllResults(filter));
    std::cout << ResultTable(rows);
    return std::ssize(rows);
  }
  if (columns.empty()) {
    for (const storage::Column& column : storage::ResultColumns())
      columns.emplace_back(column.name);
  }
  const auto writer = RowWriter::Create(format, columns, std::cout);
  int64_t count = 0;
  RETURN_IF_ERROR(connection.QueryResults(filter, [&](const ResultRow& row) {
    writer->Write(row.Select(columns));
    ++count;
    return absl::OkStatus();
  }));
  writer->Finish();
  return count;
}

}  // namespace ridgeline
