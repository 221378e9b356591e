#pragma once

#include "agent/runners/execution.h"

// Readies a set-up's runner for its turns, and notes in its base result what the runner has found.
namespace ridgeline {

// For a step that reads all of a model's weights, on one slow core, and tells how far it has come.
Waiting NarratedWaiting(const Execution& execution, const LeasedSetup& leased);

// Starts the runner if there is none, and loads. `device_flops` is its ceiling, or 0.
absl::Status LoadSetup(const Execution& execution, LeasedSetup& leased, double device_flops);

// Names the pending cases to the runner.
absl::Status PrepareCases(const Execution& execution, LeasedSetup& leased);

}  // namespace ridgeline
