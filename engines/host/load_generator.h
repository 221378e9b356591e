#pragma once

#include <functional>

#include "engines/host/conversations.h"
#include "engines/support/hosted_engine.h"

namespace ridgeline {

struct Traffic {
  Work work;
  Sampling sampling;
  double limit_seconds = 0;
  Conversations& conversations;
  const ServerFacts& facts;
  // Between the ramp-up and the drain. The second is given the seconds and the tokens made.
  std::function<void()> opened;
  std::function<void(double, int64_t)> closed;
  std::map<std::string, double> stop_above;  // Seconds, by column.
};

// Runs one case of the serve phase, as docs/serving.md defines it. Throws Error if no request
// succeeds, or the server has gone.
protocol::Served GenerateLoad(const ServingTarget& target, const Traffic& traffic);

}  // namespace ridgeline
