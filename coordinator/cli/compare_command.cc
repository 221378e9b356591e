#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <array>
#include <iostream>

#include "common/rpc/conversions.h"
#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/typical_ceilings.h"
#include "coordinator/cli/comparison_output.h"
#include "coordinator/cli/connection.h"
#include "coordinator/cli/filters.h"

namespace ridgeline {
namespace {

// Reads a sweep, or `column=value` pairs among which `sweep=` may stand.
absl::StatusOr<FilterFlags> ParseSide(const std::string& text) {
  FilterFlags side;
  if (text.find('=') == std::string::npos || text.starts_with('=')) {
    side.sweeps = {text};
    return side;
  }
  std::string* value = nullptr;
  for (const std::string_view part : absl::StrSplit(text, ',')) {
    const size_t equals = part.find('=');
    if (equals == std::string_view::npos && value != nullptr) {
      absl::StrAppend(value, ",", part);
      continue;
    }
    const std::string column = absl::StrReplaceAll(part.substr(0, equals), {{"-", "_"}});
    if (column != "sweep") RETURN_IF_ERROR(CheckColumn(column));
    value = &(column == "sweep" ? side.sweeps : side.columns[column])
                 .emplace_back(part.substr(equals + 1));
  }
  return side;
}

// The rows that pass both the side's own selection and the command's filters.
absl::StatusOr<std::vector<ResultRow>> RowsOfSide(Connection& connection, const std::string& text,
                                                  const FilterFlags& filters,
                                                  std::set<std::string>& selected) {
  ASSIGN_OR_RETURN(const FilterFlags side, ParseSide(text));
  if (!side.sweeps.empty() && !filters.sweeps.empty()) {
    return absl::InvalidArgumentError("'" + text + "' names a sweep already; leave out --sweep");
  }
  for (const auto& [column, values] : side.columns) selected.insert(column);
  ASSIGN_OR_RETURN(v1::ResultFilter filter, BuildFilter(filters, SystemClock().Now()));
  ASSIGN_OR_RETURN(const v1::ResultFilter own, BuildFilter(side, SystemClock().Now()));
  filter.MergeFrom(own);
  return AllRows(connection.Results(), QueryOf(filter));
}

// From how much the probes of each row's ceilings varied.
absl::StatusOr<DriftOf> DriftOfRows(std::vector<ResultRow> rows, const std::vector<ResultRow>& more,
                                    const ProvenanceSource& provenance) {
  // Rows that agree in these have the same ceilings.
  static constexpr std::array kKey = {"device_id", "peak_gflops_per_sec", "peak_gbytes_per_sec",
                                      "roof"};
  rows.insert(rows.end(), more.begin(), more.end());
  std::map<std::vector<Cell>, double> drifts;
  for (const std::vector<ResultRow>& group : GroupRows(rows, kKey)) {
    const ResultRow& row = group.front();
    ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(row));
    drifts[row.Select(kKey)] = Unsteadiness(FromProto(result.ceilings()), row.Text("roof"));
  }
  return DriftOf([drifts](const ResultRow& row) { return drifts.at(row.Select(kKey)); });
}

}  // namespace

absl::Status Compare(const Endpoint& endpoint, const FilterFlags& filters,
                     const CompareOptions& options, Format format) {
  for (const std::string& column : options.group_by) RETURN_IF_ERROR(CheckColumn(column));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  std::set<std::string> selected;
  ASSIGN_OR_RETURN(const auto a, RowsOfSide(*connection, options.a, filters, selected));
  ASSIGN_OR_RETURN(const auto b, RowsOfSide(*connection, options.b, filters, selected));
  ASSIGN_OR_RETURN(const DriftOf drift, DriftOfRows(a, b, connection->Provenance()));
  ASSIGN_OR_RETURN(const std::vector<Pair> pairs, PairRows(a, b, selected, options.margin, drift));
  if (a.empty() || b.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("no results match '", a.empty() ? options.a : options.b,
                     "'; `coordinator query` shows what there is"));
  }

  ASSIGN_OR_RETURN(const std::string summary, ComparisonSummary(pairs, connection->Provenance()));
  if (!options.group_by.empty()) {
    PrintGroups(pairs, options.group_by, format);
  } else if (format == Format::kTable) {
    std::cout << PairTables(pairs);
  } else {
    PrintPairs(pairs, format);
  }
  (format == Format::kTable ? std::cout : std::cerr) << summary;

  if (!options.fail_if_slower) return absl::OkStatus();
  const int64_t failures = std::ranges::count_if(
      pairs, [&](const Pair& pair) { return FailsLimit(pair, *options.fail_if_slower); });
  if (failures > 0) {
    return absl::AbortedError(absl::StrCat("broken, missing or over ",
                                           100 * *options.fail_if_slower,
                                           "% slower: ", Counted(failures, "case")));
  }
  return GeometricMean(pairs)
             ? absl::OkStatus()
             : absl::AbortedError("no case was measured on both sides, so nothing was checked");
}

}  // namespace ridgeline
