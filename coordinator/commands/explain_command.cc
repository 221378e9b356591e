#include <iostream>

#include "common/system/status.h"
#include "coordinator/analysis/row_flags.h"
#include "coordinator/commands/connection.h"
#include "coordinator/commands/filters.h"
#include "coordinator/present/explanation_text.h"

namespace ridgeline {
namespace {

// Of the cases whose newest result fell short. Empty if there are none.
absl::StatusOr<std::string> TextOfFailures(Connection& connection, const v1::ResultFilter& filter) {
  v1::QueryResultsRequest request = QueryOf(filter);
  request.set_latest(true);
  Rows rows;
  RETURN_IF_ERROR(connection.QueryResults(request, [&](const ResultRow& row) {
    if (FellShort(row)) rows.push_back(row);
    return absl::OkStatus();
  }));
  return rows.empty() ? "" : TextOfFailed(rows);
}

}  // namespace

absl::Status Explain(const Endpoint& endpoint, const FilterFlags& filters,
                     const ExplainOptions& options, Format format) {
  ASSIGN_OR_RETURN(const v1::ResultFilter filter, BuildFilter(filters));
  ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint, Connection::Use::kSnapshot));
  v1::QueryResultsRequest request = GoodResultsOf(filter);
  request.set_latest(true);
  ASSIGN_OR_RETURN(const Rows rows, AllRows(connection->Results(), request));
  std::vector<Explanation> explanations;
  std::vector<ScalingStudy> studies;
  std::vector<ServingExplanation> servers;
  std::vector<Rows> borrowers;
  std::vector<Experiment> experiments;
  if (!options.experiments) {
    ASSIGN_OR_RETURN(explanations, ExplainRows(rows, connection->Provenance()));
    studies = StudyScaling(rows);
    borrowers = RowsWithoutOwnCeilings(rows);
    ASSIGN_OR_RETURN(servers, ExplainServing(rows, connection->Provenance()));
  }
  if (options.experiments || format == Format::kTable) {
    ASSIGN_OR_RETURN(experiments, FetchExperiments(rows, filter, connection->Results(),
                                                   connection->Provenance()));
  }
  ASSIGN_OR_RETURN(const std::string failures, TextOfFailures(*connection, filter));
  (format == Format::kTable ? std::cout : std::cerr) << failures;
  if (format == Format::kTable) {
    const char* gap = failures.empty() ? "" : "\n";
    for (const Explanation& explanation : explanations)
      std::cout << std::exchange(gap, "\n") << TextOf(explanation);
    for (const Rows& device : borrowers)
      std::cout << std::exchange(gap, "\n") << TextOfBorrowers(device);
    for (const ServingExplanation& server : servers)
      std::cout << std::exchange(gap, "\n") << TextOf(server);
    for (const ScalingStudy& study : studies)
      std::cout << std::exchange(gap, "\n") << TextOf(study);
    for (const Experiment& experiment : experiments)
      std::cout << std::exchange(gap, "\n") << TextOf(experiment);
  } else if (options.experiments) {
    PrintOutcomes(experiments, format);
  } else {
    PrintExplainedCases(explanations, borrowers, studies, servers, format);
  }
  if (explanations.empty() && borrowers.empty() && studies.empty() && servers.empty() &&
      experiments.empty()) {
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
