#pragma once

#include <span>

#include "agent/runners/live_case.h"

namespace ridgeline {

// Measures all of the contenders' cases. Those with the same work take short turns, in an order
// that is shuffled for each round, so a slow spell of the machine cancels in the ratio of two
// set-ups. One work is finished and reported before the next begins, so a stop loses only that one.
void TakeTurns(std::span<Contender> contenders, const TurnContext& context);

}  // namespace ridgeline
