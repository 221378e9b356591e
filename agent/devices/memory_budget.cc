#include "agent/devices/memory_budget.h"

#include <algorithm>

#include "platform/machine/cgroup.h"
#include "platform/process/processes.h"

namespace ridgeline {

// An integrated GPU has what is free on the host, and whatever the firmware reserves for it.
std::optional<int64_t> MemoryBudget(const SystemFiles& files, const LocalDevice& local) {
  const std::optional<int64_t> on_host = AvailableMemoryBytes(files);
  if (!local.gpu || local.gpu->memory_bytes == 0) return local.gpu ? std::nullopt : on_host;
  if (local.gpu->kind == "discrete-gpu" || !on_host) return local.gpu->memory_bytes;
  const auto reserved = files.Integer(local.gpu->sysfs_folder + "/mem_info_vram_total");
  return std::min(local.gpu->memory_bytes, *on_host + reserved.value_or(0));
}

int64_t ResidentBytes(int pid) {
  int64_t bytes = 0;
  for (const pid_t member : WithDescendants({pid}))
    bytes += MemoryOf(member, "RssAnon").value_or(0) + MemoryOf(member, "RssShmem").value_or(0);
  return bytes;
}

}  // namespace ridgeline
