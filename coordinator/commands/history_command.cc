#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <iostream>

#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/history.h"
#include "coordinator/commands/commands.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/present/comparison_output.h"
#include "coordinator/present/history_text.h"
#include "coordinator/present/result_table.h"

namespace ridgeline {
namespace {

struct Gathered {
  Histories histories;
  absl::flat_hash_set<int64_t> left_out;  // Good results that are in no series, by id.
};

absl::StatusOr<Gathered> GatherLatencies(Connection& connection, const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request = GoodResultsOf(filter, Histories::columns());
  request.add_sort()->set_column(col::kResultId.name);
  Gathered gathered;
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    if (!gathered.histories.Add(row)) gathered.left_out.insert(row.Count(col::kResultId));
    return absl::OkStatus();
  }));
  return gathered;
}

absl::StatusOr<Gathered> GatherRelativeToPins(Connection& connection,
                                              const v1::ResultFilter& filter, const Pins& pins) {
  ASSIGN_OR_RETURN(const Rows rows,
                   AllRows(connection.Results(),
                           GoodResultsOf(filter, Union(Histories::columns(), {col::kTurnGroup}))));
  Evidence evidence(connection.Provenance());
  evidence.Expect(rows);
  evidence.Expect(pins.Beside(rows));
  Gathered gathered;
  for (const ResultRow& row : rows) {
    if (pins.Contains(row)) continue;
    ASSIGN_OR_RETURN(const ResultRow* const pin, pins.For(row));
    ASSIGN_OR_RETURN(const std::vector<double> rounds, LogRatiosToPin(row, pins, evidence));
    if (rounds.empty() || !gathered.histories.Add(row, *pin, Median(rounds)))
      gathered.left_out.insert(row.Count(col::kResultId));
  }
  RETURN_IF_ERROR(evidence.status());
  if (!gathered.left_out.empty())
    std::cerr << "Left out for taking no turns with a pin: "
              << Counted(std::ssize(gathered.left_out), "result") << ".\n";
  return gathered;
}

absl::StatusOr<Rows> NewestRows(Connection& connection, v1::QueryResultsRequest request) {
  request.set_latest(true);
  return AllRows(connection.Results(), request);
}

absl::Status GateHistories(Connection& connection, const v1::ResultFilter& filter,
                           Gathered& gathered, const RatioOptions& options) {
  const double limit = *options.fail_if_slower;
  ASSIGN_OR_RETURN(const auto newest, NewestRows(connection, QueryOf(filter)));
  ASSIGN_OR_RETURN(const auto newest_good, NewestRows(connection, GoodResultsOf(filter)));
  std::vector<Objection> objections = ObjectionsToNewest(newest, newest_good);
  ASSIGN_OR_RETURN(const std::vector<LastingSlowdown> slowdowns,
                   gathered.histories.Slowdowns(options.margin, limit, connection.Results()));
  for (const LastingSlowdown& lasting : slowdowns) {
    if (std::optional<Objection> objection = ObjectionTo(lasting, limit))
      objections.push_back(*std::move(objection));
  }
  for (const ResultRow& row : newest) {
    if (!gathered.left_out.contains(row.Count(col::kResultId))) continue;
    objections.push_back({row,
                          options.relative_to.empty()
                              ? "its newest result has no latency"
                              : "its newest result took no turns with a pin",
                          "measure it again, or leave it out with a filter"});
  }
  if (const int64_t count = objections.empty() ? gathered.histories.CountEndingSlow(limit) : 0) {
    std::cerr << Wrapped(
        absl::StrCat("The newest result of ", Counted(count, "case"),
                     " is over the limit, but there are too few such results to "
                     "call that lasting; `coordinator compare` judges one sweep."));
  }
  return GateOutcome(std::move(objections), limit);
}

}  // namespace

absl::Status ShowHistory(const Endpoint& endpoint, const FilterFlags& filters,
                         const RatioOptions& options, Format format) {
  RETURN_IF_ERROR(CheckColumnsOf(TableOfChanges({}), options.columns));
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  ASSIGN_OR_RETURN(const std::optional<Pins> pins,
                   FetchPins(connection->Results(), options.relative_to));
  ASSIGN_OR_RETURN(Gathered gathered, pins ? GatherRelativeToPins(*connection, filter, *pins)
                                           : GatherLatencies(*connection, filter));
  Histories& histories = gathered.histories;
  if (histories.size() == 0)
    return absl::FailedPreconditionError(
        "no good results match; `coordinator query` shows what there is");
  ASSIGN_OR_RETURN(
      const LastingChanges changes,
      histories.Changes(options.margin, connection->Results(), connection->Provenance()));

  if (format == Format::kTable && options.columns.empty()) {
    std::cout << ChangeTables(changes);
  } else {
    PrintColumns(TableOfChanges(changes), options.columns, format);
  }
  (format == Format::kTable ? std::cout : std::cerr)
      << HistorySummary(histories, changes, options.margin);

  return options.fail_if_slower ? GateHistories(*connection, filter, gathered, options)
                                : absl::OkStatus();
}

}  // namespace ridgeline
