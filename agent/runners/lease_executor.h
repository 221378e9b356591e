#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "agent/models/model_store.h"
#include "agent/runners/execution.h"
#include "agent/runners/host_lock.h"

namespace ridgeline {

// Does the work of leases, one at a time, and keeps the runners of one for the next.
class LeaseExecutor {
 public:
  // `models` must outlive the executor.
  LeaseExecutor(ModelStore& models, int64_t probe_passes, HostUse use = HostUse::kAlone,
                PowerOptions power = {})
      : models_(models), probe_passes_(probe_passes), use_(use), power_(std::move(power)) {}

  // Gets the models, takes the host's lock, establishes the ceilings and measures. Unless it is
  // stopped, at least one attempt gets a result, so a sweep always moves on.
  void Execute(const v1::Lease& lease, const LocalDevice& device, LeaseListener& listener,
               std::stop_token stop, FetchPrompts fetch_prompts = nullptr);

  // So that an idle agent holds no model in memory.
  void ReleaseRunners() { kept_.clear(); }

 private:
  absl::Status ObtainModel(const Execution& execution, LeasedSetup& leased);
  void HandOutRunners(const Execution& execution, std::vector<LeasedSetup>& setups);

  ModelStore& models_;
  int64_t probe_passes_;
  HostUse use_;
  PowerOptions power_;
  SystemFiles files_;
  std::vector<std::unique_ptr<LiveRunner>> kept_;
  std::string kept_device_id_;
  bool kept_from_quick_lease_ = false;
};

}  // namespace ridgeline
