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

// The name of the model, or of a workload that has none.
std::string SubjectOf(const v1::Setup& setup);

// Unimplemented, with the reason, if the device cannot run this setup as it is named.
absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup);

// The request that loads a setup's model on a device. Throws Error for words that it does not know.
protocol::Load LoadRequest(const protocol::ModelSource& model, const v1::Setup& setup,
                           const LocalDevice& local);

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
  };

  absl::Status Run(Execution& execution);
  void SkipWhatCannotFit(Execution& execution) const;
  absl::Status Load(const Execution& execution);
  CeilingKeeper NewCeilingKeeper(const Execution& execution);
  absl::Status MeasureModel(Execution& execution);
  absl::Status MeasureMatmul(Execution& execution);
  // Returns whether the runner can be used again.
  bool MeasureCases(Execution& execution, LeaseListener& listener);
  // Between requests: what the system has free, and what the runner would give up.
  std::optional<int64_t> MemoryForRunner(const LocalDevice& local) const;
  std::optional<int64_t> FreeMemory(const LocalDevice& local) const;

  ModelStore& models_;
  HostUse use_;
  SystemFiles files_;
  std::unique_ptr<RunnerProcess> runner_;
  std::optional<protocol::Load> loaded_;
  std::string loaded_device_id_;
};

}  // namespace ridgeline
