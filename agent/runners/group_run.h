#pragma once

#include "agent/runners/fitting.h"

namespace ridgeline {

// Starts the set-ups' runners if they have none, establishes the ceilings, loads, and measures in
// turns. Afterwards a set-up's pending cases are those that ran out of memory beside other runners.
void RunGroup(const Execution& execution, const SetupGroup& group);

}  // namespace ridgeline
