#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/scaling.h"
#include "coordinator/analysis/table.h"

namespace ridgeline {

// The report's opening findings: at most five, from the most useful. `rows` are the good results
// that the ranking and the studies are of.
std::vector<std::string> Headlines(const Rows& rows, const Table& ranking,
                                   const std::vector<ScalingStudy>& studies, int64_t failures);

// How these results were measured, as a paragraph for a paper.
std::string MethodText(const Rows& rows);

}  // namespace ridgeline
