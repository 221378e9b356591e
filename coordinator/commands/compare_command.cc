#include <absl/strings/str_cat.h>

#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/present/comparison_output.h"
#include "coordinator/present/result_table.h"

namespace ridgeline {
namespace {

// The rows that pass both the side's own selection and the command's filters.
absl::StatusOr<Rows> RowsOfSide(Connection& connection, const std::string& text,
                                const FilterFlags& filters, std::set<std::string>& selected) {
  ASSIGN_OR_RETURN(const FilterFlags side, ParseSelection(text));
  if (!side.sweeps.empty() && !filters.sweeps.empty()) {
    return absl::InvalidArgumentError("'" + text + "' names a sweep already; leave out --sweep");
  }
  for (const auto& [column, values] : side.columns) selected.insert(column);
  ASSIGN_OR_RETURN(v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const v1::ResultFilter own, BuildFilter(side));
  filter.MergeFrom(own);
  return AllRows(connection.Results(), QueryOf(filter));
}

absl::Status PrintPairs(const std::vector<Pair>& pairs, const CompareOptions& options,
                        Format format) {
  const Columns& columns = options.ratios.columns;
  const bool is_for_people = format == Format::kTable || format == Format::kMarkdown;
  if (is_for_people && columns.empty() && options.group_by.empty()) {
    std::cout << (format == Format::kTable ? PairTables(pairs) : PairsInMarkdown(pairs));
    return absl::OkStatus();
  }
  const Table table = options.group_by.empty() ? TableOfPairs(pairs, columns)
                                               : TableOfGroups(pairs, options.group_by);
  return PrintTable(table, columns.empty() && format == Format::kTable ? table.columns : columns,
                    format);
}

absl::Status GatePairs(const std::vector<Pair>& pairs, double limit) {
  std::vector<Objection> objections;
  int64_t unchecked = 0;
  for (const Pair& pair : pairs) {
    if (std::optional<Objection> objection = ObjectionTo(pair, limit)) {
      objections.push_back(*std::move(objection));
    } else if (!pair.ratio) {
      ++unchecked;
    }
  }
  if (unchecked == std::ssize(pairs))
    return absl::AbortedError("no case was measured on both sides, so nothing was checked");
  if (unchecked > 0)
    std::cerr << "Not checked, for want of a good result in A: " << Counted(unchecked, "case")
              << ".\n";
  return GateOutcome(std::move(objections), limit);
}

}  // namespace

absl::Status Compare(const Endpoint& endpoint, const FilterFlags& filters,
                     const CompareOptions& options, Format format) {
  for (const std::string& column : options.group_by) RETURN_IF_ERROR(CheckColumn(column));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  PairingOptions pairing{.margin = options.ratios.margin, .provenance = connection->Provenance()};
  ASSIGN_OR_RETURN(auto a, RowsOfSide(*connection, options.a, filters, pairing.selected));
  ASSIGN_OR_RETURN(auto b, RowsOfSide(*connection, options.b, filters, pairing.selected));
  ASSIGN_OR_RETURN(const std::optional<Pins> pins,
                   FetchPins(connection->Results(), options.ratios.relative_to));
  if (pins) {
    pairing.pins = &*pins;
    for (auto* rows : {&a, &b})
      std::erase_if(*rows, [&](const ResultRow& row) { return pins->Contains(row); });
  }
  if (a.empty() || b.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("no results match '", a.empty() ? options.a : options.b,
                     pins ? "' but the pins" : "'", "; `coordinator query` shows what there is"));
  }
  ASSIGN_OR_RETURN(const std::vector<Pair> pairs, PairRows(a, b, pairing));

  ASSIGN_OR_RETURN(const std::string summary, ComparisonSummary(pairs, connection->Provenance()));
  RETURN_IF_ERROR(PrintPairs(pairs, options, format));
  (format == Format::kTable ? std::cout : std::cerr) << summary;

  const std::optional<double> limit = options.ratios.fail_if_slower;
  return limit ? GatePairs(pairs, *limit) : absl::OkStatus();
}

}  // namespace ridgeline
