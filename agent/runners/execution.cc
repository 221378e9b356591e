#include "agent/runners/execution.h"

#include "agent/runners/ending.h"
#include "common/system/status.h"

namespace ridgeline {

void Execution::Try(LeasedSetup& leased, const std::function<absl::Status()>& step) const {
  if (leased.pending.empty()) return;
  const absl::Status status = Capture(step);
  if (status.ok()) return;
  leased.runner.reset();
  for (const v1::Attempt& attempt : std::exchange(leased.pending, {})) {
    if (!task.stop.stop_requested()) listener.Report(attempt, EndedWith(leased.base, status));
  }
}

absl::Status Execution::Start(std::unique_ptr<LiveRunner>& runner,
                              const RunnerCommand& command) const {
  if (!runner) {
    ASSIGN_OR_RETURN(auto process, start_runner(command));
    runner = std::make_unique<LiveRunner>(std::move(process), clock);
  }
  // A hang outside any case ends about as soon as one inside would.
  const double seconds = std::max(lease.method().timeout_seconds(), 10.0);
  if (IsLive(runner)) runner->channel()->set_stall_limit(absl::Seconds(seconds));
  return absl::OkStatus();
}

Waiting Execution::Patient() const {
  return {std::max(absl::Seconds(lease.method().timeout_seconds()), absl::Minutes(10)), task.stop};
}

}  // namespace ridgeline
