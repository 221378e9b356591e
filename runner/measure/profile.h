#pragma once

#include <vector>

#include "runner/gpt2/cost_model.h"
#include "runner/measure/counters.h"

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

struct Profile {
  std::vector<OperatorTime> operators;
  std::vector<Span> spans;  // The first 20,000 at most, with time counted from the first.
  Counters counters;        // For one `latency_s`.
};

// `steps` is StepsPerRun of the traced case.
Profile ProfileOf(std::vector<Span> spans, int64_t steps);

}  // namespace ridgeline
