#pragma once

#include "runner/measure/ceilings.h"

namespace ridgeline {

// For a `software` verdict that the typical ceilings would not give.
inline constexpr const char* kUnsteadyFlag = "ceilings-unsteady";

// What the device usually gave, instead of at its best: the median sample of each ceiling's best
// probe. On a quiet machine the two are the same.
Ceilings TypicalCeilings(Ceilings ceilings);

}  // namespace ridgeline
