#pragma once

#include <functional>

#include "runner/measure/engine.h"
#include "runner/measure/gate.h"
#include "runner/measure/process_meter.h"
#include "runner/measure/protocol.h"

namespace ridgeline {

// What cases are measured with.
struct Bench {
  Model& model;
  const Shape& shape;
  const Tokenizer* tokenizer;  // Null for a model that has none.
  Precision precision;
  // The correctness gate's figure for a case and its prompts.
  std::function<double(const Case&, const std::vector<Token>&)> logit_error;
  Meter& meter;
  std::function<void(const protocol::Event&)> emit;
};

// Gives each unfinished case a turn, round after round, so that a slow spell of the machine touches
// all cases alike and shows in their intervals. Only one case's buffers exist at a time. A case
// that throws ends as failed, and the others go on.
void MeasureInRounds(const protocol::Measure& request, const Bench& bench);

// Describes the exception being handled.
protocol::Failed CurrentFailure();

}  // namespace ridgeline
