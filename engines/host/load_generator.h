#pragma once

#include <functional>

#include "engines/support/hosted_engine.h"

namespace ridgeline {

struct Traffic {
  Work work;
  Sampling sampling;
  double limit_seconds = 0;
  const PromptWriter& prompts;
  std::optional<int64_t> slots;  // The server's, if it says.
  // Between the ramp-up and the drain. The second is given the seconds and the requests ended well.
  std::function<void()> opened;
  std::function<void(double, int64_t)> closed;
};

// Runs one case of the serve phase, as docs/serving.md defines it. Throws Error if no request
// succeeds, or the server has gone.
protocol::Served GenerateLoad(const ServingTarget& target, const Traffic& traffic);

}  // namespace ridgeline
