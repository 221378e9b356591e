#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/explanation.h"

namespace ridgeline {

// The explanation in plain sentences, a paragraph for each finding. Safe to print.
std::vector<std::string> Findings(const Explanation& explanation);

}  // namespace ridgeline
