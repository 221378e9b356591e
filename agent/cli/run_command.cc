#include <unistd.h>

#include <csignal>

#include "agent/cli/commands.h"
#include "agent/devices/runner_checks.h"
#include "agent/runners/ceiling_keeper.h"
#include "agent/service/agent_loop.h"
#include "common/rpc/engine_offers.h"
#include "common/system/checksum.h"
#include "common/system/durable_file.h"
#include "common/system/file_lock.h"
#include "common/system/log.h"
#include "common/system/paths.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "engines/kinds/engines_file.h"
#include "measure/columns.h"
#include "platform/machine/gpu_inventory.h"
#include "platform/machine/host.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

// The name is part of device ids and of the state folder's path.
absl::Status CheckName(const std::string& name) {
  if (!name.empty() && name.size() <= 200 && Printable(name) == name &&
      name.find('/') == std::string::npos && name != "." && name != "..") {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "'" + name +
      "' cannot be an agent's name; give --name 1 to 200 printable bytes, without '/'");
}

absl::StatusOr<Descriptor> LockState(const fs::path& folder, const std::string& name) {
  absl::StatusOr<Descriptor> lock = TryLock(folder / "lock");
  if (lock.ok()) return lock;
  return absl::FailedPreconditionError(
      absl::IsUnavailable(lock.status())
          ? absl::StrCat("another agent is already using ", folder.string(), "; give '", name,
                         "' another --name, and its own --state-dir")
          : absl::StrCat(lock.status().message(), "; choose a writable --state-dir"));
}

// Stands for this very folder until the machine restarts. A copy, even in a disk image, gets
// another, and so cannot pass for a restart of the agent that is using the original.
absl::StatusOr<std::string> InstanceId(const fs::path& folder) {
  const fs::path file = folder / "instance-id";
  const SystemFiles files;
  if (!files.Text(file)) {
    if (const absl::Status written = WriteDurably(file, RandomId() + "\n"); !written.ok())
      return absl::FailedPreconditionError(
          absl::StrCat(written.message(), "; choose another --state-dir"));
  }
  return Sha256(absl::StrCat(files.Text(file).value_or(""), files.Stamp(file), BootId(files)));
}

// Changes when a driver or a runner does.
std::string SoftwareStamp(const SystemFiles& files, const DiscoveryOptions& discovery) {
  std::string stamp = DriverStamp(files);
  for (const char* prefix : {"runner-", "probe"}) {
    for (const fs::path& program : FindPrograms(discovery.runner_folders, prefix))
      stamp += files.Stamp(program);
  }
  return stamp;
}

}  // namespace

absl::Status Run(const RunOptions& options) {
  if (options.server.empty()) {
    return absl::InvalidArgumentError("give --server HOST:PORT, or set RIDGELINE_SERVER");
  }
  RETURN_IF_ERROR(CheckName(options.name));
  ASSIGN_OR_RETURN(const std::optional<AccessToken> token, LoadToken(options.token_file));
  const std::stop_token interrupted = CatchInterrupts();
  if (options.embedded) {
    SetLogThreshold(Severity::kWarning);
    unsetenv("NOTIFY_SOCKET");  // It would be that of some other service.
    FollowParent(SIGTERM);
    if (getppid() != options.parent_pid)
      return absl::AbortedError("the command that started this agent is gone");
  }
  const fs::path state = options.state_dir.empty() ? StateHome() / "ridgeline/agents" / options.name
                                                   : ExpandHome(options.state_dir);
  ASSIGN_OR_RETURN(const Descriptor state_lock, LockState(state, options.name));
  ASSIGN_OR_RETURN(const std::string instance_id, InstanceId(state));

  const PowerOptions power{options.allow_power_limits, state / "power-limits"};
  // Whatever ran next would be slow for no reason that its row gives.
  if (const absl::Status restored = RestorePowerLimits(power); !restored.ok())
    return absl::FailedPreconditionError(
        absl::StrCat(restored.message(), "; or set it by hand, and delete that file"));

  const SystemFiles files;
  DiscoveryOptions discovery = DefaultDiscovery(options.name);
  ASSIGN_OR_RETURN(discovery.engines, ReadEnginesFile(options.engines));
  ASSIGN_OR_RETURN(const auto found_engines, ReadEnginesFile(options.found_engines));
  discovery.engines.insert(discovery.engines.end(), found_engines.begin(), found_engines.end());
  // An embedded agent's own folder is temporary.
  if (!options.embedded) discovery.marker_folder = state / "probes";
  const auto discover = [&] {
    std::vector<LocalDevice> devices = DiscoverDevices(files, discovery);
    for (const LocalDevice& local : devices) {
      const v1::Device& device = local.device;
      if (UsableEngines(device).empty())
        LogInfo(Field{col::kDeviceId, device.device_id()}, " is unusable: ", device.unusable());
    }
    return devices;
  };
  AgentOptions agent{
      .server = options.server,
      .token = token,
      .spool_folder = state / "spool",
      .models = {.hub = HubSettingsFromEnvironment(),
                 .model_dirs = {options.model_dirs.begin(), options.model_dirs.end()},
                 .allow_any_folder = options.embedded},
      .parallel_gpus = options.parallel_gpus,
      .power = power,
      .describe_host = [&] { return DescribeHost(files, options.name, options.labels); },
      .discover_devices = discover,
      .driver_stamp = [&] { return SoftwareStamp(files, discovery); }};
  ASSIGN_OR_RETURN(agent.probe_passes, ProbePassesOfEnvironment());
  agent.identity.set_name(options.name);
  agent.identity.set_instance_id(instance_id);
  agent.identity.set_run_id(RandomId());
  agent.identity.set_protocol_version(kProtocolVersion);
  if (options.exit_when_idle) agent.exit_when_idle = absl::Seconds(options.idle_seconds);
  return RunAgent(agent, interrupted);
}

}  // namespace ridgeline
