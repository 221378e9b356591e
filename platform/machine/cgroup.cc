#include "platform/machine/cgroup.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>

namespace ridgeline {
namespace {

// The folders that may hold a controller's files, from the process's own group up to the root. In a
// container the deeper ones do not exist, and the root is the container's group.
std::vector<std::string> GroupFolders(const SystemFiles& files, const std::string& controller) {
  std::vector<std::string> folders;
  for (const std::string_view line :
       absl::StrSplit(files.Text("/proc/self/cgroup").value_or(""), '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool version_2 = fields[1].empty();
    if (!version_2 && std::ranges::count(controllers, controller) == 0) continue;
    const std::string mount = version_2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (std::filesystem::path group = fields[2];; group = group.parent_path()) {
      folders.push_back(mount + group.string());
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

template <typename T>
void Lower(std::optional<T>& least, T value) {
  least = std::min(least.value_or(value), value);
}

std::optional<int64_t> MemoryLimit(const SystemFiles& files, const std::string& folder) {
  const std::optional<int64_t> limit = files.Integer(folder + "/memory.max");
  return limit ? limit : files.Integer(folder + "/memory.limit_in_bytes");
}

std::optional<int64_t> MeminfoBytes(const SystemFiles& files, std::string_view key) {
  const std::optional<int64_t> kib = files.IntegerField("/proc/meminfo", key);
  return kib ? std::optional(*kib * 1024) : std::nullopt;
}

}  // namespace

std::optional<double> CpuQuota(const SystemFiles& files) {
  std::optional<double> least;
  for (const std::string& folder : GroupFolders(files, "cpu")) {
    std::optional<int64_t> quota = files.Integer(folder + "/cpu.cfs_quota_us");
    std::optional<int64_t> period = files.Integer(folder + "/cpu.cfs_period_us");
    if (const auto both = files.Text(folder + "/cpu.max")) {
      quota = LeadingInteger(both);
      period = LeadingInteger(both->substr(both->find(' ') + 1));
    }
    if (quota > 0 && period > 0) Lower(least, static_cast<double>(*quota) / *period);
  }
  return least;
}

std::optional<int64_t> UsableMemoryBytes(const SystemFiles& files) {
  std::optional<int64_t> least = MeminfoBytes(files, "MemTotal");
  for (const std::string& folder : GroupFolders(files, "memory")) {
    if (const auto limit = MemoryLimit(files, folder)) Lower(least, *limit);
  }
  return least;
}

std::optional<int64_t> AvailableMemoryBytes(const SystemFiles& files) {
  std::optional<int64_t> least = MeminfoBytes(files, "MemAvailable");
  for (const std::string& folder : GroupFolders(files, "memory")) {
    const std::optional<int64_t> limit = MemoryLimit(files, folder);
    if (!limit) continue;
    const std::optional<int64_t> version_2_usage = files.Integer(folder + "/memory.current");
    int64_t used =
        version_2_usage.value_or(files.Integer(folder + "/memory.usage_in_bytes").value_or(0));
    // The kernel drops cached files, such as a checkpoint just read, before it kills anything.
    for (const std::string cache : {"active_file", "inactive_file"}) {
      used -=
          files.IntegerField(folder + "/memory.stat", version_2_usage ? cache : "total_" + cache)
              .value_or(0);
    }
    Lower(least, std::max<int64_t>(*limit - std::max<int64_t>(used, 0), 0));
  }
  return least;
}

std::optional<double> QuotaThrottledSeconds(const SystemFiles& files) {
  std::optional<double> total;
  for (const std::string& folder : GroupFolders(files, "cpu")) {
    for (const auto& [key, unit] :
         {std::pair("throttled_usec", 1e-6), std::pair("throttled_time", 1e-9)}) {
      const std::optional<int64_t> time = files.IntegerField(folder + "/cpu.stat", key);
      if (time) total = total.value_or(0) + *time * unit;
    }
  }
  return total;
}

}  // namespace ridgeline
