#pragma once

#include <functional>

#include "engines/guest.h"

namespace ridgeline {

struct Traffic {
  Work work;
  Sampling sampling;
  double limit_seconds = 0;
  std::vector<Token> prompts;  // Some of `sequence_length`, one after another.
  int64_t vocab = 0;
  // Between the ramp-up and the drain. The second is given the seconds and the requests ended well.
  std::function<void()> opened;
  std::function<void(double, int64_t)> closed;
};

// Runs one case of the serve phase, as docs/serving.md defines it. Throws Error if no request
// succeeds.
protocol::Served GenerateLoad(const ServingTarget& target, const Traffic& traffic);

}  // namespace ridgeline
