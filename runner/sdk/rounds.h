#pragma once

#include <functional>

#include "measure/protocol.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// What cases are measured with.
struct Bench {
  Workload& workload;
  Meter& meter;
  std::function<void(const protocol::Event&)> emit;
  // Reads the CPU's counters around some work. Null where the work is not the CPU's.
  std::function<Counters(const std::function<void()>&)> count;
};

// Gives each unfinished case a turn, round after round, so that a slow spell of the machine touches
// all cases alike and shows in their intervals. Only one case's buffers exist at a time. A case
// that throws ends as failed, and the others go on, unless it has lost the engine: that is thrown.
void MeasureInRounds(const protocol::Measure& request, const Bench& bench);

// Describes the exception being handled. One that no engine has explained, such as Vulkan's for a
// lost device, loses the engine.
protocol::Failed CurrentFailure();

}  // namespace ridgeline
