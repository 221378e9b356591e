#pragma once

#include <optional>
#include <vector>

#include "measure/work_cost.h"

namespace ridgeline {

// One launch of an operator in a traced run.
struct Span {
  Operator op = Operator::kEmbed;
  double start_s = 0;
  double seconds = 0;
};

// All launches of an operator, for one `latency_s`: in decode, the mean step.
struct OperatorTime {
  Operator op = Operator::kEmbed;
  double launches = 0;
  double seconds = 0;
};

// What the CPU's own counters saw in user space, over all threads. Absent where it would not tell.
struct Counters {
  std::optional<double> cycles;
  std::optional<double> instructions;
  std::optional<double> cache_misses;  // In the last level.
};

struct Profile {
  std::vector<OperatorTime> operators;
  std::vector<Span> spans;  // The first 20,000 at most, with time counted from the first.
  Counters counters;        // For one `latency_s`.
};

// `steps` is StepsPerRun of the traced case.
Profile ProfileOf(std::vector<Span> spans, int64_t steps);

}  // namespace ridgeline
