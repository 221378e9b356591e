#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "agent/devices/discovery.h"
#include "agent/models/model_store.h"
#include "agent/process/runner_process.h"
#include "agent/runners/ceiling_keeper.h"
#include "agent/runners/host_lock.h"
#include "agent/runners/lease_listener.h"

namespace ridgeline {

// Does the work of leases, one at a time, and keeps its runner between those of one setup.
class LeaseExecutor {
 public:
  // `models` must outlive the executor.
  explicit LeaseExecutor(ModelStore& models, HostUse use = HostUse::kAlone)
      : models_(models), use_(use) {}

  // Gets the model, takes the host's lock, establishes the ceilings and measures. Unless it is
  // stopped, at least one attempt gets a result, so a sweep always moves on.
  void Execute(const v1::Lease& lease, const LocalDevice& device, LeaseListener& listener,
               std::stop_token stop);

  // Ends the runner, so that an idle agent holds no model in memory.
  void Rest();

 private:
  // One lease under way.
  struct Execution {
    const v1::Lease& lease;
    const LocalDevice& device;
    LeaseListener& listener;
    Task task;
    std::vector<v1::Attempt> pending;  // An error of any step below becomes their result.
    v1::Result base;                   // What all results share.
    protocol::Load load;
    v1::Setup setup = lease.setup();  // With any precision that it leaves to the file.
  };

  absl::Status Run(Execution& execution);
  void SkipWhatCannotFit(Execution& execution);
  absl::Status Load(Execution& execution);
  CeilingKeeper NewCeilingKeeper(const Execution& execution);
  absl::Status MeasureModel(Execution& execution);
  absl::Status MeasureMatmul(Execution& execution);
  // Returns whether the runner can be used again.
  bool MeasureCases(Execution& execution, LeaseListener& listener);

  ModelStore& models_;
  HostUse use_;
  SystemFiles files_;
  std::unique_ptr<RunnerProcess> runner_;
  std::optional<protocol::Load> loaded_;
  protocol::Loaded findings_;  // Of that load.
  std::string loaded_device_id_;
};

}  // namespace ridgeline
