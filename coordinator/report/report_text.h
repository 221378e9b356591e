#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/table.h"

namespace ridgeline {

// The report's opening sentences. `rows` are the good results that the ranking is of.
std::vector<std::string> Headlines(const std::vector<ResultRow>& rows, const Table& ranking,
                                   int64_t failures);

// How these results were measured, as a paragraph for a paper.
std::string MethodText(const std::vector<ResultRow>& rows);

}  // namespace ridgeline
