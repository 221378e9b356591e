#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"

namespace ridgeline {

// What went wrong, in words that follow the result's name: "timed out", or "had 3 requests
// fail". Empty for one that is whole, or that was skipped or cancelled.
std::string Breakage(const ResultRow& row);

// Whether it is not ok, or has lost some of its requests.
inline bool FellShort(const ResultRow& row) { return !row.ok() || !Breakage(row).empty(); }

}  // namespace ridgeline
