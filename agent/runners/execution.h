#pragma once

#include <absl/status/status.h>

#include <functional>
#include <memory>
#include <vector>

#include "agent/devices/discovery.h"
#include "agent/power/power_limiter.h"
#include "agent/runners/lease_listener.h"
#include "agent/runners/live_runner.h"
#include "common/hub/hub.h"

namespace ridgeline {

// One set-up of a lease under way.
struct LeasedSetup {
  v1::Side given;
  v1::Setup setup = given.setup();  // With any precision that it leaves to the file.
  std::vector<v1::Attempt> pending = {given.attempts().begin(), given.attempts().end()};
  v1::Result base;                       // What its results share.
  const LocalDevice* through = nullptr;  // The lease's device, as the set-up's engine has it.
  protocol::Load load;
  // The process of one set-up never loads another, so that nothing of that counts as its memory.
  std::unique_ptr<LiveRunner> runner;
  double needed_bytes = 0;  // By its largest case.

  std::optional<Ledger> ledger;  // If its costs do not follow from its architecture.

  bool knows_architecture() const { return load.model.shape.layers > 0; }
  bool has_costs() const { return ledger || (knows_architecture() && !load.as_stored); }
  // Whose ceilings judge it. Those of 4 bits bound every kind of block.
  Setup probed() const {
    Setup probed = load.setup;
    if (!load.as_stored || !ledger) return probed;
    const double bytes = ledger->weight_bytes / ledger->parameters;
    probed.precision = bytes < 1.9 ? Precision::kQ4_0
                       : bytes < 3 ? Precision::kFp16
                                   : Precision::kFp32;
    return probed;
  }
};

using StartRunner =
    std::function<absl::StatusOr<std::unique_ptr<RunnerChannel>>(const RunnerCommand&)>;

// Gives one part of a lease's file of prompts, which is empty after the last.
using FetchPrompts = std::function<absl::StatusOr<std::string>(const std::string& label, int part)>;

// One lease under way.
struct Execution {
  const v1::Lease& lease;
  const LocalDevice& device;
  const SystemFiles& files;
  LeaseListener& listener;
  Task task;
  int64_t probe_passes = 0;
  PowerOptions power;
  bool is_exclusive = false;  // The device takes one process at a time.
  FetchPrompts fetch_prompts;
  StartRunner start_runner = RunnerProcess::Start;
  Clock& clock = SystemClock();

  // Does nothing for a set-up with no cases left. An error ends the set-up's runner and becomes the
  // result of all its cases, unless the lease was stopped.
  void Try(LeasedSetup& leased, const std::function<absl::Status()>& step) const;

  // Leaves a runner that there is already.
  absl::Status Start(std::unique_ptr<LiveRunner>& runner, const RunnerCommand& command) const;

  // Loading and probing are no case's own time, so a short timeout does not apply to them.
  Waiting Patient() const;
};

inline bool IsLive(const std::unique_ptr<LiveRunner>& runner) {
  return runner && runner->channel() != nullptr;
}

}  // namespace ridgeline
