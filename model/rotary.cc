#include "model/rotary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ridgeline {

float FrequencyOf(const Architecture& model, int64_t pair) {
  const float exponent = static_cast<float>(2 * pair) / static_cast<float>(model.head_width);
  const float frequency = 1 / std::pow(static_cast<float>(model.rope_theta), exponent);
  double kept = 0;
  if (model.rope_original_context > 0) {
    const double turns = model.rope_original_context * frequency / (2 * std::numbers::pi);
    kept = std::clamp(
        (turns - model.rope_low_turns) / (model.rope_high_turns - model.rope_low_turns), 0.0, 1.0);
  }
  const double divisor = model.rope_divisors.empty() ? 1 : model.rope_divisors[pair];
  return static_cast<float>(frequency * (kept + (1 - kept) / model.rope_factor) / divisor);
}

std::vector<float> RotaryTable(const Architecture& model, int64_t positions) {
  const int64_t pairs = model.head_width / 2;
  std::vector<float> frequencies(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) frequencies[pair] = FrequencyOf(model, pair);
  std::vector<float> table(positions * model.head_width);
  for (int64_t position = 0; position < positions; ++position) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(position) * frequencies[pair];
      table[position * model.head_width + pair] = std::cos(angle);
      table[position * model.head_width + pairs + pair] = std::sin(angle);
    }
  }
  return table;
}

}  // namespace ridgeline
