#pragma once

#include <string_view>

#include "measure/ceilings.h"

namespace ridgeline {

// For a `software` verdict that the typical ceilings would not give.
inline constexpr const char* kUnsteadyFlag = "ceilings-unsteady";

// What the device usually gave, instead of at its best: the median sample of each ceiling's best
// probe. On a quiet machine the two are the same.
Ceilings TypicalCeilings(Ceilings ceilings);

// The logarithm of a probe's best over its median: of main memory if `roof` is "memory", and else
// of FLOP/s. 0 for ceilings that were never measured.
double Unsteadiness(const Ceilings& ceilings, std::string_view roof);

}  // namespace ridgeline
