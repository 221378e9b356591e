#pragma once

#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "coordinator/analysis/explanation.h"
#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/serving.h"
#include "coordinator/experiments/experiments.h"

namespace ridgeline {

// Each explanation's subject, and its findings in plain sentences, a paragraph each. Safe to print.
std::string HeadingOf(const Explanation& explanation);
std::string HeadingOf(const ScalingStudy& study);
std::string HeadingOf(const ServingExplanation& server);
std::vector<std::string> Findings(const Explanation& explanation);
std::vector<std::string> Findings(const ScalingStudy& study);
std::vector<std::string> Findings(const ServingExplanation& server);

// The same in a few sentences.
std::string BriefFinding(const Explanation& explanation);
std::string BriefFinding(const ServingExplanation& server);

// Such as "levels off at 180 GFLOP/s, which fits…". Empty if scaling cannot tell.
std::string ConclusionOf(const ScalingStudy& study);

// A sentence for each cause for which some of the rows fell short, with a case that it befell.
// Failures come before what was skipped or cancelled.
std::vector<std::string> FailureFindings(Rows rows, size_t most_causes = 20);

// For a person: a heading, the findings and their tables.
std::string TextOf(const Explanation& explanation);
std::string TextOf(const ScalingStudy& study);
std::string TextOf(const ServingExplanation& server);
std::string TextOf(const Experiment& experiment);
// The same for rows that fell short.
std::string TextOfFailed(const Rows& rows, size_t most_causes = 20);
std::string Bullets(const std::string& heading, const std::vector<std::string>& findings);

// Prints a row for each case, with what is known of its series.
void PrintExplainedCases(const std::vector<Explanation>& explanations,
                         const std::vector<Rows>& borrowers,
                         const std::vector<ScalingStudy>& studies,
                         const std::vector<ServingExplanation>& servers, Format format);

// Prints a row for each outcome.
void PrintOutcomes(const std::vector<Experiment>& experiments, Format format);

// Of one device's RowsWithoutOwnCeilings.
std::vector<std::string> FindingsOfBorrowers(const Rows& rows);
std::string TextOfBorrowers(const Rows& rows);

}  // namespace ridgeline
