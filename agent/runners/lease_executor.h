#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "agent/devices/discovery.h"
#include "agent/models/model_store.h"
#include "agent/runners/lease_listener.h"
#include "agent/runners/runner_process.h"

namespace ridgeline {

// Unimplemented, with the reason, if the device cannot run this setup as it is named.
absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup);

// The request that loads a setup's model on a device. Throws Error for words that it does not know.
protocol::Load LoadRequest(const protocol::ModelSource& model, const v1::Setup& setup,
                           const v1::Device& device);

// Does the work of leases, one at a time, and keeps its runner between those of one setup.
class LeaseExecutor {
 public:
  // `models` must outlive the executor.
  explicit LeaseExecutor(ModelStore& models) : models_(models) {}

  // Gets the model, takes the host's lock and measures. Unless it is stopped, at least one attempt
  // gets a result, so a sweep always moves on.
  void Execute(const v1::Lease& lease, const LocalDevice& device, LeaseListener& listener,
               std::stop_token stop);

  // Ends the runner, so that an idle agent holds no model in memory.
  void Rest();

 private:
  // An error stands for each attempt that is still in `pending`.
  absl::Status Run(const v1::Lease& lease, const LocalDevice& device, const Task& task,
                   LeaseListener& listener, std::vector<v1::Attempt>& pending, v1::Result& base);
  absl::Status Load(const protocol::Load& request, const LocalDevice& device,
                    absl::Duration timeout, std::stop_token stop);

  ModelStore& models_;
  std::unique_ptr<RunnerProcess> runner_;
  std::optional<protocol::Load> loaded_;
};

}  // namespace ridgeline
