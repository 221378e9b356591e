#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/explanation.h"
#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/serving.h"

namespace ridgeline {

// Each explanation's subject, and its findings in plain sentences, a paragraph each. Safe to print.
std::string HeadingOf(const Explanation& explanation);
std::string HeadingOf(const ScalingStudy& study);
std::string HeadingOf(const ServingExplanation& server);
std::vector<std::string> Findings(const Explanation& explanation);
std::vector<std::string> Findings(const ScalingStudy& study);
std::vector<std::string> Findings(const ServingExplanation& server);

// Such as "levels off at 180 GFLOP/s, which fits…". Empty if scaling cannot tell.
std::string ConclusionOf(const ScalingStudy& study);

// A sentence for each cause for which some of the rows fell short, with a case that it befell.
// Failures come before what was skipped or cancelled.
std::vector<std::string> FailureFindings(std::vector<ResultRow> rows);

}  // namespace ridgeline
