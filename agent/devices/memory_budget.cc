#include "agent/devices/memory_budget.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "agent/devices/cgroup.h"
#include "common/system/process_tree.h"

namespace ridgeline {

// An integrated GPU has what is free on the host, and whatever the firmware reserves for it.
std::optional<int64_t> MemoryBudget(const SystemFiles& files, const LocalDevice& local) {
  const std::optional<int64_t> on_host = AvailableMemoryBytes(files);
  if (!local.gpu || local.gpu->memory_bytes == 0) return local.gpu ? std::nullopt : on_host;
  if (local.gpu->kind == "discrete-gpu" || !on_host) return local.gpu->memory_bytes;
  const auto reserved = files.Integer(local.gpu->sysfs_folder + "/mem_info_vram_total");
  return std::min(local.gpu->memory_bytes, *on_host + reserved.value_or(0));
}

int64_t ResidentBytes(const SystemFiles& files, int pid) {
  int64_t kibibytes = 0;
  for (const pid_t member : WithDescendants({pid})) {
    for (const char* kind : {"RssAnon", "RssShmem"})
      kibibytes += files.IntegerField(absl::StrCat("/proc/", member, "/status"), kind).value_or(0);
  }
  return 1024 * kibibytes;
}

}  // namespace ridgeline
