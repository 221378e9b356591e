#pragma once

#include <string>
#include <vector>

#include "common/text/row_writer.h"
#include "coordinator/analysis/explanation.h"
#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/serving.h"
#include "coordinator/experiments/experiments.h"

namespace ridgeline {

// For a person: a heading, the findings and their tables.
std::string TextOf(const Explanation& explanation);
std::string TextOf(const ScalingStudy& study);
std::string TextOf(const ServingExplanation& server);
std::string TextOf(const Experiment& experiment);
// The same for rows that fell short.
std::string TextOfFailed(const std::vector<ResultRow>& rows);

// Prints a row for each case, with what is known of its series.
void PrintExplainedCases(const std::vector<Explanation>& explanations,
                         const std::vector<ScalingStudy>& studies,
                         const std::vector<ServingExplanation>& servers, Format format);

// Prints a row for each outcome.
void PrintOutcomes(const std::vector<Experiment>& experiments, Format format);

}  // namespace ridgeline
