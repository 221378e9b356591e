#pragma once

#include <absl/status/status.h>

#include <vector>

#include "coordinator/analysis/objections.h"

namespace ridgeline {

// OK if there are no objections. Otherwise an error that names them, and what would decide them.
absl::Status GateOutcome(std::vector<Objection> objections, double limit);

}  // namespace ridgeline
