#pragma once

#include "measure/protocol.h"
#include "runner/sdk/turns.h"

namespace ridgeline {

// Gives each unfinished case a turn, round after round, as an agent would for one set-up.
void MeasureInRounds(const protocol::Measure& request, const Bench& bench);

}  // namespace ridgeline
