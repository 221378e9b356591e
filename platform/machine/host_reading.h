#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "platform/machine/system_files.h"

namespace ridgeline {

// A lease's own processes. Neither they nor their descendants count as other load.
using Runners = std::set<pid_t>;

// Stands for one that the agent may not see. Other load is then unknown.
inline constexpr pid_t kUnseenProcess = -1;

bool IsOwn(const Runners& runners, pid_t pid);

// What the host says of itself at one moment. The seconds and counts only ever grow.
struct HostReading {
  // On the agent's CPUs, by any process; then the part of the agent and its runners.
  std::optional<double> busy_seconds;
  std::optional<double> runner_seconds;
  // Time that the hypervisor gave those CPUs to another guest.
  std::optional<double> steal_seconds;
  // Time that a cgroup's quota held the agent's processes back.
  std::optional<double> quota_throttled_seconds;
  std::optional<double> thermal_throttle_count;
  // Of the fastest of those CPUs.
  std::optional<double> clock_mhz;
  bool on_battery = false;
};

HostReading ReadHost(const SystemFiles& files, const std::vector<int>& cpus,
                     const Runners& runners);

// The CPU seconds so far of each process that last ran on one of `cpus`, by "NAME (pid N)".
std::map<std::string, double> SecondsOfOthers(const SystemFiles& files,
                                              const std::vector<int>& cpus, const Runners& runners);

}  // namespace ridgeline
