#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <iostream>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/history.h"
#include "coordinator/analysis/row_text.h"
#include "coordinator/cli/commands.h"
#include "coordinator/cli/connection.h"
#include "coordinator/cli/filters.h"
#include "coordinator/cli/gate_outcome.h"
#include "coordinator/cli/result_table.h"

namespace ridgeline {
namespace {

using LastingChanges = std::vector<LastingChange>;

Table TableOfChanges(const LastingChanges& changes) {
  const Columns of_first = Union(Union({"device_id"}, PairingColumns()),
                                 {"source", "sweep_id", "sweep_name", "result_id", "measured_at"});
  Table table{
      .columns = Union(of_first, {"ratio", "ratio_low", "ratio_high", "ratio_now", "verdict",
                                  "before_result_id", "after_result_id", "changed"}),
      .detail = {"model_digest", "quantization", "result_id", "before_result_id", "after_result_id",
                 "changed"}};
  for (const LastingChange& lasting : changes) {
    const Change& change = lasting.change;
    std::vector<Cell>& cells = table.rows.emplace_back(lasting.first.Select(of_first));
    cells.insert(cells.end(), {change.ratio, change.interval.low, change.interval.high,
                               change.ratio_now, change.ratio > 1 ? "slower" : "faster",
                               lasting.before.At("result_id"), lasting.after.At("result_id"),
                               TextOrNull(absl::StrJoin(lasting.also_changed, "; "))});
  }
  return table;
}

// For a person: a table for each set-up on each device, and what else changed below it.
std::string ChangeTables(const LastingChanges& changes) {
  const auto heading = [](const LastingChange& lasting) {
    return SetupText(lasting.first) + " on " + DeviceText(lasting.first);
  };
  const auto figure = [](double ratio) { return absl::StrFormat("%.3f", ratio); };
  std::string text;
  for (const LastingChanges& group :
       GroupBy(changes, [&](const auto& one) { return std::vector<Cell>{heading(one)}; })) {
    std::vector<std::vector<std::string>> rows;
    std::vector<std::string> causes;
    for (const LastingChange& lasting : group) {
      const Change& change = lasting.change;
      const std::string time = Printable(lasting.first.Text("measured_at"));
      rows.push_back({WorkText(lasting.first), lasting.first.Text("sweep_id"), time.substr(0, 10),
                      figure(change.ratio),
                      figure(change.interval.low) + "–" + figure(change.interval.high),
                      change.ratio > 1 ? "slower" : "faster", figure(change.ratio_now)});
      const std::string when =
          time.empty() ? "sweep " + lasting.first.Text("sweep_id") : time.substr(0, 10);
      for (const std::string& difference : lasting.also_changed)
        causes =
            Union(std::move(causes), {absl::StrCat("also changed by ", when, ", ", difference)});
    }
    text += Wrapped(heading(group.front())) +
            AlignedTable(
                {"case", "sweep", "first seen", "after/before", "95%", "verdict", "now/before"},
                rows, "  ");
    for (const std::string& cause : causes) text += Wrapped(cause, "  ");
    text += "\n";
  }
  return text;
}

std::string HistorySummary(const Histories& histories, const LastingChanges& changes,
                           double margin) {
  std::string text = absl::StrCat(
      changes.empty() ? "No lasting change" : Counted(std::ssize(changes), "lasting change"),
      " of over ", 100 * margin, "% in ", Counted(histories.size(), "case"), ".");
  if (const int64_t count = histories.CountShort()) {
    absl::StrAppend(&text, " A change needs ", kShortestLevel, " results before it and ",
                    kShortestLevel, " after, and there are too few of ", Counted(count, "case"),
                    ".");
  }
  return Wrapped(text);
}

struct Gathered {
  Histories histories;
  absl::flat_hash_set<int64_t> left_out;  // Good results that are in no series, by id.
};

absl::StatusOr<Gathered> GatherLatencies(Connection& connection, const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request = GoodResultsOf(filter, Histories::columns());
  request.add_sort()->set_column("result_id");
  Gathered gathered;
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    if (!gathered.histories.Add(row)) gathered.left_out.insert(row.Count("result_id"));
    return absl::OkStatus();
  }));
  return gathered;
}

absl::StatusOr<Gathered> GatherRelativeToPins(Connection& connection,
                                              const v1::ResultFilter& filter, const Pins& pins) {
  ASSIGN_OR_RETURN(const std::vector<ResultRow> rows,
                   AllRows(connection.Results(),
                           GoodResultsOf(filter, Union(Histories::columns(), {"turn_group"}))));
  Evidence evidence(connection.Provenance());
  Gathered gathered;
  for (const ResultRow& row : rows) {
    if (pins.Contains(row)) continue;
    ASSIGN_OR_RETURN(const ResultRow* const pin, pins.For(row));
    ASSIGN_OR_RETURN(const std::vector<double> rounds, LogRatiosToPin(row, pins, evidence));
    if (rounds.empty() || !gathered.histories.Add(row, *pin, Median(rounds)))
      gathered.left_out.insert(row.Count("result_id"));
  }
  RETURN_IF_ERROR(evidence.status());
  if (!gathered.left_out.empty())
    std::cerr << "Left out for taking no turns with a pin: "
              << Counted(std::ssize(gathered.left_out), "result") << ".\n";
  return gathered;
}

absl::StatusOr<std::vector<ResultRow>> NewestRows(Connection& connection,
                                                  v1::QueryResultsRequest request) {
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
    if (!gathered.left_out.contains(row.Count("result_id"))) continue;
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
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters, SystemClock().Now()));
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
