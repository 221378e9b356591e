#pragma once

#include <span>

#include "agent/runners/live_case.h"

namespace ridgeline {

// Measures all of the contenders' cases. Those with the same work take short turns, in an order
// that is shuffled for each round, and the works are visited in turn: so a slow spell of the
// machine touches all cases alike, and cancels in the ratio of two set-ups.
void TakeTurns(std::span<Contender> contenders, const TurnContext& context);

}  // namespace ridgeline
