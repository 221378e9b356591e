#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "agent/power/power_limiter.h"
#include "agent/runners/lease_executor.h"
#include "common/rpc/token.h"
#include "common/system/service_manager.h"
#include "ridgeline/v1/agent.pb.h"

namespace ridgeline {

struct AgentOptions {
  std::string server;
  std::optional<AccessToken> token;
  v1::AgentIdentity identity;
  std::filesystem::path spool_folder;
  ModelStoreOptions models;
  // Each discrete GPU works beside the others, instead of in turn.
  bool parallel_gpus = false;
  PowerOptions power;
  int64_t probe_passes = 0;
  // Return after this long with no sweep running or waiting for this agent.
  std::optional<absl::Duration> exit_when_idle;
  // Hears that the agent is ready once it has probed its devices, with or without a coordinator.
  ServiceManager manager;

  std::function<v1::Host()> describe_host;
  std::function<std::vector<LocalDevice>()> discover_devices;
  // When this changes, the devices are discovered again.
  std::function<std::string()> driver_stamp;
};

// Registers, and works on one lease after another until a stop is requested. It keeps trying while
// the coordinator is away, and returns an error only if the coordinator refuses this agent, or is
// still away when `exit_when_idle` runs out.
absl::Status RunAgent(const AgentOptions& options, std::stop_token stop);

}  // namespace ridgeline
