#include "coordinator/cli/result_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <array>
#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/cli/main_columns.h"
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
  // Errors, and notes that are too long for the table.
  std::vector<std::string> footnotes;
  const auto refer_to = [&](const std::string& text) {
    auto found = std::ranges::find(footnotes, text);
    if (found == footnotes.end()) found = footnotes.insert(found, text);
    return absl::StrCat("[", found - footnotes.begin() + 1, "]");
  };
  std::vector<std::vector<std::string>> lines;
  for (const ResultRow& row : rows) {
    std::string note = row.Text("flags");
    if (row.Number("acceptance")) note.insert(0, Shown(row, "acceptance", Percent) + " accepted ");
    if (!row.ok()) {
      note = absl::StrCat(row.Text("status"), " ", refer_to(row.Text("error")));
    } else if (constexpr size_t kWidestNote = 23; note.size() > kWidestNote) {
      note = "flagged " + refer_to(note);
    }
    const bool matmul = IsMatmul(row);
    std::vector<std::string>& line =
        lines.emplace_back(1, matmul ? WorkText(row) : row.Text("phase"));
    for (const Key* key : CountKeys()) line.push_back(row.Text(key->column));
    line.insert(line.end(),
                {Shown(row, "latency_s", HumanLatency), Uncertainty(row),
                 Shown(row, matmul ? "gflops_per_sec" : "tokens_per_sec", ThreeDigits),
                 row.Text("bound"), Shown(row, "roof_fraction", Percent), Printable(note)});
  }
  const bool matmul = IsMatmul(rows.front());
  std::string text;
  Columns headings = {matmul ? "on" : "phase"};
  for (const Key* key : CountKeys()) headings.emplace_back(key->heading);
  headings.insert(headings.end(), {matmul ? "a block" : "latency", "95%",
                                   matmul ? "GFLOP/s" : "tokens/s", "bound", "of roof", "notes"});
  text += AlignedTable(headings, lines, "  ");
  if (const auto perplexity = rows.front().Number("perplexity"))
    text += absl::StrFormat("  Perplexity: %.2f\n", *perplexity);
  for (size_t i = 0; i < footnotes.size(); ++i) {
    text += Wrapped(absl::StrCat("[", i + 1, "] ", Printable(footnotes[i])), "  ");
  }
  return text;
}

std::string ForPeople(const std::string& column, const Cell& cell) {
  const auto* figure = std::get_if<double>(&cell);
  if (figure == nullptr) return cell.index() == 0 ? "-" : ExactText(cell);
  if (column.ends_with("_s")) return HumanLatency(*figure);
  if (column.ends_with("_bytes")) return HumanBytes(*figure);
  if (column.ends_with("speedup")) return absl::StrFormat("%.2f×", *figure);
  return column == "of_best" || column == "spread" ? Percent(*figure) : ThreeDigits(*figure);
}

// Shorter than a column's name, and without a unit that the cells show.
std::string HeadingOf(const std::string& column) {
  if (const Key* key = FindKey(column); key != nullptr && key->count != nullptr)
    return std::string(key->heading);
  static const std::map<std::string, std::string> headings = {{"tokens_per_sec", "tokens/s"},
                                                              {"shared_cases", "cases"},
                                                              {"joules_per_token", "J/token"},
                                                              {"within_budget", "within"},
                                                              {"unknown_batches", "unknown"},
                                                              {"latency_s", "latency"},
                                                              {"latency_mean_s", "mean"},
                                                              {"latency_p90_s", "p90"},
                                                              {"latency_p99_s", "p99"},
                                                              {"latency_low_s", "low"},
                                                              {"latency_high_s", "high"},
                                                              {"fits_in_memory", "fits"},
                                                              {"request_rate", "rate"},
                                                              {"ttft_s", "TTFT"},
                                                              {"ttft_p99_s", "TTFT p99"},
                                                              {"tpot_s", "TPOT"},
                                                              {"tpot_p99_s", "TPOT p99"},
                                                              {"itl_p99_s", "ITL p99"},
                                                              {"cost_per_million_tokens", "cost/M"},
                                                              {"budget_note", "why"},
                                                              {"price_note", "price"}};
  if (column.ends_with(" speedup")) return "speedup";
  return headings.contains(column) ? headings.at(column) : Printable(column);
}

void PrintBriefly(const Table& table) {
  std::vector<std::string> shared;
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> lines(table.rows.size());
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const std::string& column = table.columns[i];
    const Cell& first = table.rows.front()[i];
    const bool constant =
        std::ranges::all_of(table.rows, [&](const auto& row) { return row[i] == first; });
    if (std::ranges::count(table.detail, column) > 0 || (constant && first.index() == 0)) continue;
    const storage::Column* stored = storage::FindColumn(column);
    if (constant &&
        (column == "device" || (stored != nullptr && stored->of == storage::Column::Of::kCase &&
                                column != "batch_size" && column != "request_rate"))) {
      shared.push_back(first.index() == 1 ? absl::StrCat(column, " ", ExactText(first))
                                          : ExactText(first));
      continue;
    }
    headings.push_back(HeadingOf(column));
    for (size_t row = 0; row < lines.size(); ++row)
      lines[row].push_back(ForPeople(column, table.rows[row][i]));
  }
  if (!shared.empty()) std::cout << Wrapped(Printable(absl::StrJoin(shared, ", ")));
  std::cout << AlignedTable(headings, lines);
}

// It reads the rows a first time, so that none need be held.
absl::Status ExpandMainColumns(Connection& connection, MainColumns main,
                               v1::QueryResultsRequest& request) {
  const Columns asked(request.columns().begin(), request.columns().end());
  request.clear_columns();
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    main.Add(row);
    return absl::OkStatus();
  }));
  for (const std::string& column : main.Expand(asked)) request.add_columns(column);
  return absl::OkStatus();
}

// The main figures under their headings, and each distinct error once.
std::string ResultTable(const std::vector<ResultRow>& rows) {
  std::vector<std::string> blocks;
  for (const auto& device_rows :
       GroupRows(rows, std::array{"sweep_id", "device_id", "device_name", "backend"})) {
    const ResultRow& first = device_rows.front();
    std::string block =
        Wrapped(absl::StrCat("Sweep ", first.Text("sweep_id"), " (",
                             Printable(first.Text("sweep_name")), ") on ", DeviceText(first)));
    // A case that failed before it had its model has no digest.
    Columns setup = Without(SetupColumns(), {"model_digest"});
    // Another tool's file may hold several builds.
    const Columns build = {"engine_version", "driver"};
    const bool builds_differ = !first.own() && GroupRows(device_rows, build).size() > 1;
    if (builds_differ) setup = Union(setup, build);
    for (std::vector<ResultRow>& section : GroupRows(device_rows, setup)) {
      std::string heading = SetupText(section.front());
      for (const Cell& cell : section.front().Select(builds_differ ? build : Columns())) {
        if (cell.index() != 0) heading += ", " + Printable(ExactText(cell));
      }
      block += "\n" + Wrapped(heading, "  ");
      const auto tail = std::ranges::stable_partition(
          section, [](const ResultRow& row) { return !row.ok() || !IsServing(row); });
      if (tail.begin() != section.begin()) block += Section({section.begin(), tail.begin()});
      if (!tail.empty()) block += ServingTable({tail.begin(), tail.end()});
    }
    blocks.push_back(std::move(block));
  }
  return absl::StrJoin(blocks, "\n");
}

}  // namespace

std::string ServingTable(const std::vector<ResultRow>& rows) {
  std::vector<std::vector<std::string>> lines;
  std::string notes;
  for (const ResultRow& row : rows) {
    std::vector<std::string>& line = lines.emplace_back();
    for (const char* column : {"sequence_length", "new_tokens", "batch_size"})
      line.push_back(row.Text(column));
    for (const char* column : {"request_rate", "tokens_per_sec"})
      line.push_back(Shown(row, column, ThreeDigits));
    for (const char* column : {"ttft_s", "ttft_p99_s", "tpot_s", "tpot_p99_s", "itl_p99_s"})
      line.push_back(Shown(row, column, HumanLatency));
    line.push_back(Shown(row, "roof_fraction", Percent));
    std::vector<std::string> remarks;
    if (row.Count("failed_requests") > 0)
      remarks.push_back(Counted(row.Count("failed_requests"), "request") +
                        " failed, and `query --raw-samples` says why");
    if (row.Number("percentile_needs_s"))
      remarks.push_back("its percentile needs a timeout_seconds of " +
                        Shown(row, "percentile_needs_s", HumanDuration));
    if (!row.Text("flags").empty()) remarks.push_back(Printable(row.Text("flags")));
    if (!remarks.empty())
      notes += Wrapped(WorkText(row) + ": " + absl::StrJoin(remarks, "; "), "  ");
  }
  return AlignedTable({"in", "out", "users", "rate", "tokens/s", "TTFT", "TTFT p99", "TPOT",
                       "TPOT p99", "ITL p99", "of roof"},
                      lines, "  ") +
         notes;
}

absl::StatusOr<int64_t> PrintResults(Connection& connection, v1::QueryResultsRequest request,
                                     Format format) {
  if (AsksForMain({request.columns().begin(), request.columns().end()}, format))
    RETURN_IF_ERROR(ExpandMainColumns(connection, MainColumns::OfResults(), request));
  if (request.columns().empty() && format == Format::kTable && request.sort().empty()) {
    // Rows come sweep by sweep, so only one need be held.
    std::vector<ResultRow> sweep;
    int64_t count = 0;
    RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
      if (count++ > 0 && row.At("sweep_id") != sweep.back().At("sweep_id"))
        std::cout << ResultTable(std::exchange(sweep, {})) << "\n";
      sweep.push_back(row);
      return absl::OkStatus();
    }));
    std::cout << ResultTable(sweep);
    return count;
  }
  if (request.columns().empty() && format == Format::kTable) {
    RETURN_IF_ERROR(ExpandMainColumns(connection, MainColumns::OfListing(), request));
    for (const v1::SortKey& key : request.sort()) {
      if (std::ranges::count(request.columns(), key.column()) == 0)
        request.add_columns(key.column());
    }
  }
  const std::vector<std::string> columns = storage::ColumnsOf(request);
  const auto writer = RowWriter::Create(format, columns, std::cout);
  int64_t count = 0;
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    writer->Write(row.cells().size() == columns.size() ? row.cells() : row.Select(columns));
    ++count;
    return absl::OkStatus();
  }));
  writer->Finish();
  return count;
}

void PrintColumns(const Table& table, std::vector<std::string> columns, Format format) {
  const ColumnIndex index(table.columns);
  if (AsksForMain(columns, format)) {
    Columns candidates = table.columns;
    for (const std::string& column : table.detail) std::erase(candidates, column);
    MainColumns main(std::move(candidates));
    for (const std::vector<Cell>& cells : table.rows) main.Add({index, cells});
    columns = main.Expand(columns);
  }
  if (columns.empty()) columns = table.columns;
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const std::vector<Cell>& cells : table.rows)
    writer->Write(ResultRow(index, cells).Select(columns));
  writer->Finish();
}

absl::Status CheckColumnsOf(const Table& table, const std::vector<std::string>& columns) {
  for (const std::string& column : columns) {
    if (column != kMainColumns) RETURN_IF_ERROR(CheckColumnOf(table, column));
  }
  return absl::OkStatus();
}

absl::Status PrintTable(const Table& table, std::vector<std::string> columns, Format format) {
  RETURN_IF_ERROR(CheckColumnsOf(table, columns));
  if (format == Format::kTable && columns.empty() && !table.rows.empty()) {
    PrintBriefly(table);
  } else {
    PrintColumns(table, std::move(columns), format);
  }
  std::cout.flush();
  for (const std::string& note :
       table.rows.empty() ? std::vector<std::string>{"No results match."} : table.notes)
    std::cerr << Wrapped(Printable(note));
  return absl::OkStatus();
}

}  // namespace ridgeline
