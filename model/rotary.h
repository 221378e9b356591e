#pragma once

#include <cstdint>
#include <vector>

#include "model/architecture.h"

namespace ridgeline {

// How far rotary positions turn each pair of a head's numbers, i and i + head_width / 2, at the
// first `positions` positions: [positions, head_width], with the cosines and then the sines.
// Frequencies and angles are rounded to fp32, as they were when the models were trained.
std::vector<float> RotaryTable(const Architecture& model, int64_t positions);

// In radians a position.
float FrequencyOf(const Architecture& model, int64_t pair);

}  // namespace ridgeline
