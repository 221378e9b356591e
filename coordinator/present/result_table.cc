#include "coordinator/present/result_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/present/main_columns.h"
#include "storage/result_query.h"

namespace ridgeline {
namespace {

std::string Uncertainty(const ResultRow& row) {
  const auto low = row.Number(col::kLatencyLowS);
  const auto high = row.Number(col::kLatencyHighS);
  if (!low || !high) return "";
  const double percent = 100 * (*high - *low) / 2 / *row.Number(col::kLatencyS);
  return absl::StrFormat("±%.*f%%", percent < 10 ? 1 : 0, percent);
}

std::string Section(const Rows& rows) {
  // Errors, and notes that are too long for the table.
  std::vector<std::string> footnotes;
  const auto refer_to = [&](const std::string& text) {
    auto found = std::ranges::find(footnotes, text);
    if (found == footnotes.end()) found = footnotes.insert(found, text);
    return absl::StrCat("[", found - footnotes.begin() + 1, "]");
  };
  std::vector<std::vector<std::string>> lines;
  for (const ResultRow& row : rows) {
    std::string note = row.Text(col::kFlags);
    if (row.Number(col::kAcceptance))
      note.insert(0, Shown(row, col::kAcceptance, Percent) + " accepted ");
    if (!row.ok()) {
      note = absl::StrCat(row.Text(col::kStatus), " ", refer_to(row.Text(col::kError)));
    } else if (constexpr size_t kWidestNote = 23; note.size() > kWidestNote) {
      note = "flagged " + refer_to(note);
    }
    if (const std::string why = row.Text(col::kCostNote); !why.empty())
      note += (note.empty() ? "" : " ") + refer_to("No verdict: " + why);
    const bool matmul = !row.has_model();
    std::vector<std::string>& line =
        lines.emplace_back(1, matmul ? WorkText(row) : row.Text(col::kPhase));
    for (const Key* key : CountKeys()) line.push_back(row.Text(key->column));
    line.insert(line.end(),
                {Shown(row, col::kLatencyS, HumanLatency), Uncertainty(row),
                 Shown(row, matmul ? col::kGflopsPerSec : col::kTokensPerSec, ThreeDigits),
                 row.Text(col::kBound), RoofShareText(row), Printable(note)});
  }
  const bool matmul = !rows.front().has_model();
  std::string text;
  Columns headings = {matmul ? "on" : col::kPhase.name};
  for (const Key* key : CountKeys()) headings.emplace_back(FindColumn(key->column)->heading);
  headings.insert(headings.end(),
                  {matmul ? "a block" : "latency", "95%", matmul ? "GFLOP/s" : "tokens/s",
                   col::kBound, "of roof", "notes"});
  text += AlignedTable(headings, lines, "  ");
  if (const auto perplexity = rows.front().Number(col::kPerplexity))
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
  if (const Column* known = FindColumn(column); known != nullptr && !known->heading.empty())
    return std::string(known->heading);
  static const std::map<std::string, std::string> headings = {
      {"shared_cases", "cases"},      {"within_budget", "within"},
      {"unknown_batches", "unknown"}, {"fits_in_memory", "fits"},
      {"max_context", "context"},     {"cost_per_million_tokens", "cost/M"},
      {"budget_note", "why"},         {"price_note", "price"}};
  if (column.ends_with(" speedup")) return "speedup";
  return headings.contains(column) ? headings.at(column) : Printable(column);
}

// Of the candidates, which are those of its columns that are no detail.
MainColumns MainColumnsOf(const Table& table) {
  Columns candidates = table.columns;
  for (const std::string& column : table.detail) std::erase(candidates, column);
  MainColumns main(std::move(candidates));
  const ColumnIndex index(table.columns);
  for (const std::vector<Cell>& cells : table.rows) main.Add({index, cells});
  return main;
}

std::string TableOf(const Table& table, const Columns& columns, const Columns& headings) {
  constexpr size_t kWidestModel = 28;
  const ColumnIndex index(table.columns);
  std::vector<std::vector<std::string>> lines(table.rows.size());
  for (const std::string& column : columns) {
    for (size_t row = 0; row < lines.size(); ++row) {
      std::string text = ForPeople(column, table.rows[row][index.Of(column)]);
      // Paths differ at their ends.
      if (!table.devices.empty() && column == col::kModel && text.size() > kWidestModel)
        text = "…" + ValidUtf8(text.substr(text.size() - kWidestModel + 1));
      lines[row].push_back(std::move(text));
    }
  }
  return AlignedTable(headings, lines);
}

// A, B, … Z, A2, B2, …
std::string LetterOf(size_t index) {
  return absl::StrCat(std::string(1, static_cast<char>('A' + index % 26)),
                      index < 26 ? "" : std::to_string(index / 26 + 1));
}

// Devices go by letters, and as many as fit a terminal stand in each block.
std::string PivotText(const Table& table, const Columns& cases, const Columns& case_headings) {
  constexpr size_t kTerminalWidth = 100;
  std::string legend;
  std::string blocks;
  Columns columns = cases;
  Columns headings = case_headings;
  for (size_t device = 0; device < table.devices.size(); ++device) {
    const std::string& name = table.devices[device];
    legend += Wrapped(LetterOf(device) + ": " + Printable(name));
    const auto add = [&](Columns& to_columns, Columns& to_headings) {
      to_columns.push_back(name);
      to_headings.push_back(LetterOf(device));
      if (std::ranges::count(table.columns, name + " speedup") == 0) return;
      to_columns.push_back(name + " speedup");
      to_headings.emplace_back("speedup");
    };
    Columns wider = columns;
    Columns wider_headings = headings;
    add(wider, wider_headings);
    const std::string text = TableOf(table, wider, wider_headings);
    if (columns.size() > cases.size() &&
        DisplayWidth(text.substr(0, text.find('\n'))) > kTerminalWidth)
      blocks +=
          TableOf(table, std::exchange(columns, cases), std::exchange(headings, case_headings)) +
          "\n";
    add(columns, headings);
  }
  return legend + blocks + TableOf(table, columns, headings);
}

void PrintBriefly(const Table& table) {
  MainColumns::Labels labels = MainColumnsOf(table).SharedAndOthers();
  for (const std::string& device : table.devices) {
    std::erase(labels.others, device);
    std::erase(labels.others, device + " speedup");
  }
  Columns headings(labels.others.size());
  std::ranges::transform(labels.others, headings.begin(),
                         [](const std::string& column) { return HeadingOf(column); });
  if (!labels.shared.empty()) std::cout << Wrapped(Printable(absl::StrJoin(labels.shared, ", ")));
  std::cout << (table.devices.empty() ? TableOf : PivotText)(table, labels.others, headings);
}

// It reads the rows a first time, so that none need be held.
absl::Status ExpandMainColumns(const ResultSource& source, MainColumns main,
                               v1::QueryResultsRequest& request) {
  const Columns asked(request.columns().begin(), request.columns().end());
  request.clear_columns();
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    main.Add(row);
    return absl::OkStatus();
  }));
  for (const std::string& column : main.Expand(asked)) request.add_columns(column);
  return absl::OkStatus();
}

// The main figures under their headings, and each distinct error once.
std::string ResultTable(const Rows& rows) {
  std::vector<std::string> blocks;
  for (const auto& device_rows :
       GroupRows(rows, {col::kSweepId, col::kDeviceId, col::kDeviceName, col::kBackend})) {
    const ResultRow& first = device_rows.front();
    std::string block =
        Wrapped(absl::StrCat("Sweep ", first.Text(col::kSweepId), " (",
                             Printable(first.Text(col::kSweepName)), ") on ", DeviceText(first)));
    // A case that failed before it had its model has no digest.
    Columns setup = Without(SetupColumns(), {col::kModelDigest});
    // Another tool's file may hold several builds.
    const Columns build = {col::kEngineVersion, col::kDriver};
    const bool builds_differ = !first.own() && GroupRows(device_rows, build).size() > 1;
    if (builds_differ) setup = Union(setup, build);
    for (Rows& section : GroupRows(device_rows, setup)) {
      std::string heading = SetupText(section.front());
      for (const Cell& cell : section.front().Select(builds_differ ? build : Columns())) {
        if (cell.index() != 0) heading += ", " + Printable(ExactText(cell));
      }
      block += "\n" + Wrapped(heading, "  ");
      const auto tail = std::ranges::stable_partition(
          section, [](const ResultRow& row) { return !row.ok() || !row.phase().needs_server; });
      if (tail.begin() != section.begin()) block += Section({section.begin(), tail.begin()});
      if (!tail.empty()) block += ServingTable({tail.begin(), tail.end()});
    }
    blocks.push_back(std::move(block));
  }
  return absl::StrJoin(blocks, "\n");
}

}  // namespace

std::string ServingTable(const Rows& rows) {
  const Columns sizes = {col::kSequenceLength, col::kNewTokens, col::kBatchSize, col::kCachedTokens,
                         col::kTurns};
  const std::vector<const Column*> figures = {
      &col::kRequestRate, &col::kTokensPerSec, &col::kTtftS,   &col::kTtftP99S,
      &col::kTpotS,       &col::kTpotP99S,     &col::kItlP99S, &col::kCacheHitFraction,
      &col::kRoofFraction};
  Columns headings = {"in", "out", "users", "shared", "turns"};
  for (const Column* figure : figures) headings.emplace_back(figure->heading);
  std::vector<std::vector<std::string>> lines;
  std::string notes;
  for (const ResultRow& row : rows) {
    std::vector<std::string>& line = lines.emplace_back();
    for (const std::string& column : sizes) line.push_back(row.Text(column));
    for (const Column* figure : figures)
      line.push_back(figure == &col::kRoofFraction
                         ? RoofShareText(row)
                         : Shown(row, *figure,
                                 figure->unit == "s"                 ? HumanLatency
                                 : figure == &col::kCacheHitFraction ? Percent
                                                                     : ThreeDigits));
    std::vector<std::string> remarks;
    if (row.Count(col::kFailedRequests) > 0)
      remarks.push_back(Counted(row.Count(col::kFailedRequests), "request") +
                        " failed, and `query --raw-samples` says why");
    if (row.Number(col::kPercentileNeedsS))
      remarks.push_back("its percentile needs a timeout_seconds of " +
                        Shown(row, col::kPercentileNeedsS, HumanDuration));
    if (!row.Text(col::kFlags).empty()) remarks.push_back(Printable(row.Text(col::kFlags)));
    if (!remarks.empty())
      notes += Wrapped(WorkText(row) + ": " + absl::StrJoin(remarks, "; "), "  ");
  }
  return AlignedTable(headings, lines, "  ") + notes;
}

absl::StatusOr<int64_t> PrintResults(const ResultSource& source, v1::QueryResultsRequest request,
                                     Format format) {
  if (AsksForMain({request.columns().begin(), request.columns().end()}, format))
    RETURN_IF_ERROR(ExpandMainColumns(source, MainColumns::OfResults(), request));
  if (request.columns().empty() && format == Format::kTable && request.sort().empty()) {
    // Rows come sweep by sweep, so only one need be held.
    Rows sweep;
    int64_t count = 0;
    RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
      if (count++ > 0 && row.At(col::kSweepId) != sweep.back().At(col::kSweepId))
        std::cout << ResultTable(std::exchange(sweep, {})) << "\n";
      sweep.push_back(row);
      return absl::OkStatus();
    }));
    std::cout << ResultTable(sweep);
    return count;
  }
  if (request.columns().empty() && format == Format::kTable) {
    RETURN_IF_ERROR(ExpandMainColumns(source, MainColumns::OfListing(), request));
    for (const v1::SortKey& key : request.sort()) {
      if (std::ranges::count(request.columns(), key.column()) == 0)
        request.add_columns(key.column());
    }
  }
  const Columns columns = storage::ColumnsOf(request);
  const auto writer = RowWriter::Create(format, columns, std::cout);
  int64_t count = 0;
  RETURN_IF_ERROR(source(request, [&](const ResultRow& row) {
    writer->Write(row.cells().size() == columns.size() ? row.cells() : row.Select(columns));
    ++count;
    return absl::OkStatus();
  }));
  writer->Finish();
  return count;
}

void PrintColumns(const Table& table, Columns columns, Format format) {
  const ColumnIndex index(table.columns);
  if (AsksForMain(columns, format)) columns = MainColumnsOf(table).Expand(columns);
  if (columns.empty() || columns == Columns{kAllColumns}) columns = table.columns;
  const auto writer = RowWriter::Create(format, columns, std::cout);
  for (const std::vector<Cell>& cells : table.rows)
    writer->Write(ResultRow(index, cells).Select(columns));
  writer->Finish();
}

absl::Status CheckColumnsOf(const Table& table, const Columns& columns) {
  if (columns == Columns{kAllColumns}) return absl::OkStatus();
  for (const std::string& column : columns) {
    if (column != kMainColumns) RETURN_IF_ERROR(CheckColumnOf(table, column));
  }
  return absl::OkStatus();
}

absl::Status PrintTable(const Table& table, Columns columns, Format format) {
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
