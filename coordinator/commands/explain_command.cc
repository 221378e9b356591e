#include <iostream>

#include "common/system/status.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/present/brief_text.h"
#include "coordinator/present/health_text.h"

namespace ridgeline {
namespace {

// Of the cases whose newest result fell short. Empty if there are none.
absl::StatusOr<std::string> TextOfFailures(Connection& connection, const v1::ResultFilter& filter,
                                           size_t most_causes) {
  v1::QueryResultsRequest request = QueryOf(filter);
  request.set_latest(true);
  Rows rows;
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    if (FellShort(row)) rows.push_back(row);
    return absl::OkStatus();
  }));
  return rows.empty() ? "" : TextOfFailed(rows, most_causes);
}

}  // namespace

absl::Status Explain(const Endpoint& endpoint, const FilterFlags& filters,
                     const ExplainOptions& options, Format format) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  v1::QueryResultsRequest request = GoodResultsOf(filter);
  request.set_latest(true);
  Explained found;
  ASSIGN_OR_RETURN(found.rows, AllRows(connection->Results(), request));
  const Rows& rows = found.rows;
  if (!options.experiments) {
    ASSIGN_OR_RETURN(found.explanations, ExplainRows(rows, connection->Provenance()));
    found.studies = StudyScaling(rows);
    found.borrowers = RowsWithoutOwnCeilings(rows);
    ASSIGN_OR_RETURN(found.servers, ExplainServing(rows, connection->Provenance()));
  }
  if (options.experiments || format == Format::kTable) {
    ASSIGN_OR_RETURN(found.experiments, FetchExperiments(rows, filter, connection->Results(),
                                                         connection->Provenance()));
  }
  ASSIGN_OR_RETURN(const v1::ListAgentsResponse fleet, connection->ListAgents({}));
  const std::vector<std::string> warnings = WarningsAbout(rows, fleet);
  const bool is_brief = format == Format::kTable && !options.full && !options.experiments;
  ASSIGN_OR_RETURN(const std::string failures,
                   TextOfFailures(*connection, filter, is_brief ? 3 : 20));
  if (format != Format::kTable) {
    std::cerr << failures << (warnings.empty() ? "" : Bullets("Health", warnings));
    if (options.experiments) PrintOutcomes(found.experiments, format);
    if (!options.experiments)
      PrintExplainedCases(found.explanations, found.borrowers, found.studies, found.servers,
                          format);
  } else if (found.has_nothing() && warnings.empty()) {
    std::cout << failures;
  } else if (is_brief) {
    std::cout << BriefText(found, warnings) << failures << "For more: coordinator explain --full\n";
  } else {
    std::cout << failures << (failures.empty() ? "" : "\n") << FullText(found, warnings);
  }
  if (found.has_nothing()) {
    std::cerr << (rows.empty()
                      ? "No good result matches; `coordinator query` shows what there is.\n"
                  : options.experiments
                      ? "No sweep that matches varies one thing on one device; "
                        "examples/experiments has some that do.\n"
                      : "No result that matches has a verdict; try --experiments.\n");
  }
  return absl::OkStatus();
}

}  // namespace ridgeline
