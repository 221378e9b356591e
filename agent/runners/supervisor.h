#pragma once

#include <absl/status/status.h>

#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "agent/process/runner_process.h"
#include "agent/runners/lease_listener.h"
#include "agent/telemetry/telemetry.h"
#include "common/system/clock.h"

namespace ridgeline {

// Follows a runner through one Measure request, and turns its events into results.
//
// A case's timeout counts only its own turns. A timeout or a crash is charged to the announced
// case, and the others get no result, so that the coordinator queues them again.
class Supervisor {
 public:
  // All of it must outlive the supervisor.
  struct Context {
    const v1::Lease& lease;
    const Clock& clock;
    Telemetry& telemetry;
    LeaseListener& listener;
    // What the runner may take before the first case, beyond five minutes.
    absl::Duration reference_time;
    // Is told how far that has come, and null once it is over.
    std::function<void(const protocol::Progressed*)> narrate = [](const protocol::Progressed*) {};
  };

  // `attempts` are in the order of the request's cases. Every result starts as a copy of `base`.
  Supervisor(const std::vector<v1::Attempt>& attempts, const v1::Result& base,
             const Context& context);

  // Returns whether the runner answered to the end, and so can be used again.
  bool Follow(RunnerEvents& runner, std::stop_token stop);

 private:
  struct Entry {
    v1::Attempt attempt;
    v1::Result result;
    absl::Duration elapsed;
    double cpu_seconds = 0;  // Both during timed runs.
    double wall_seconds = 0;
    bool ended = false;
  };

  absl::Duration Patience() const;
  absl::StatusOr<protocol::Event> Await(RunnerEvents& runner, std::stop_token stop);
  absl::Status Handle(const protocol::Event& event);
  void AddRound(Entry& entry, const protocol::Sampled& sampled);
  void Complete(Entry& entry, const protocol::Ended& ended);
  absl::StatusOr<Entry*> Find(size_t index);
  void EndTurn();
  void End(Entry& entry, const absl::Status& outcome);
  void Charge(const absl::Status& fault);

  std::vector<Entry> entries_;
  const v1::Method& method_;
  int threads_;
  const Clock& clock_;
  absl::Duration reference_time_;
  std::function<void(const protocol::Progressed*)> narrate_;
  Telemetry& telemetry_;
  LeaseListener& listener_;
  Entry* announced_ = nullptr;
  absl::Duration turn_start_;
};

}  // namespace ridgeline
