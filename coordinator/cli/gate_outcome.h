#pragma once

#include <absl/status/status.h>

#include <vector>

#include "coordinator/analysis/objections.h"

namespace ridgeline {

// The exit status of a gate that no case surely fails, and that some case does not pass.
inline constexpr int kExitUndecided = 3;

// OK if there are no objections. Otherwise an error that names them, and what would decide them.
absl::Status GateOutcome(std::vector<Objection> objections, double limit);

// Prints an outcome that is undecided and exits with kExitUndecided. Returns any other status.
absl::Status ExitIfUndecided(absl::Status status);

}  // namespace ridgeline
