#include "agent/runners/execution.h"

#include "agent/runners/ending.h"
#include "common/system/status.h"

namespace ridgeline {

void Execution::Try(Side& side, const std::function<absl::Status()>& step) const {
  if (side.pending.empty()) return;
  const absl::Status status = Capture(step);
  if (status.ok()) return;
  side.runner.reset();
  for (const v1::Attempt& attempt : std::exchange(side.pending, {})) {
    if (!task.stop.stop_requested()) listener.Report(attempt, EndedWith(side.base, status));
  }
}

}  // namespace ridgeline
