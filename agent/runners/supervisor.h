#pragma once

#include <absl/status/status.h>

#include <optional>
#include <stop_token>
#include <vector>

#include "agent/runners/lease_listener.h"
#include "agent/runners/runner_process.h"
#include "common/clock.h"

namespace ridgeline {

// Gives `result` the status and error that stand for `outcome`: Unimplemented is "skipped" and
// DeadlineExceeded is "timeout".
v1::Result EndedWith(v1::Result result, const absl::Status& outcome);

// Follows a runner through one Measure request, and turns its events into results.
//
// A case's timeout counts only its own turns. A timeout or a crash is charged to the announced
// case, and the others get no result, so that the coordinator queues them again.
class Supervisor {
 public:
  // `attempts` are in the order of the request's cases. Every result starts as a copy of `base`.
  // `method`, `clock` and `listener` must outlive the supervisor.
  Supervisor(const std::vector<v1::Attempt>& attempts, const v1::Result& base,
             const v1::Method& method, const Clock& clock, LeaseListener& listener);

  // Returns whether the runner answered to the end, and so can be used again.
  bool Follow(RunnerEvents& runner, std::stop_token stop);

 private:
  struct Entry {
    v1::Attempt attempt;
    v1::Result result;
    absl::Duration elapsed;
    bool ended = false;
  };

  absl::Duration Patience() const;
  absl::Status Handle(const protocol::Event& event);
  absl::StatusOr<Entry*> Find(size_t index);
  void EndTurn();
  void End(Entry& entry, const absl::Status& outcome);
  void Charge(const absl::Status& fault);

  std::vector<Entry> entries_;
  const v1::Method& method_;
  const Clock& clock_;
  LeaseListener& listener_;
  Entry* announced_ = nullptr;
  absl::Duration turn_start_;
};

}  // namespace ridgeline
