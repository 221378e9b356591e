#include "platform/machine/cpu.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <map>
#include <set>

#include "platform/machine/cgroup.h"

namespace ridgeline {
namespace {

constexpr const char* kCpuInfo = "/proc/cpuinfo";

std::string Vendor(const SystemFiles& files) {
  const std::string id = files.Field(kCpuInfo, "vendor_id").value_or("");
  if (id == "AuthenticAMD") return "amd";
  return id == "GenuineIntel" ? "intel" : absl::AsciiStrToLower(id);
}

// Those that decide which matrix kernels run.
std::string InstructionSets(const SystemFiles& files) {
  const std::set<std::string> present =
      absl::StrSplit(files.Field(kCpuInfo, "flags").value_or(""), ' ');
  std::vector<std::string> sets = {
      "sse4_2",   "avx",         "avx2",        "fma",         "f16c",     "avx_vnni", "avx512f",
      "avx512bw", "avx512_vnni", "avx512_bf16", "avx512_fp16", "amx_bf16", "amx_int8", "amx_fp16"};
  std::erase_if(sets, [&](const std::string& name) { return !present.contains(name); });
  return absl::StrJoin(sets, " ");
}

std::string CachesText(const std::vector<CacheLevel>& levels) {
  return absl::StrJoin(levels, ", ", [](std::string* text, const CacheLevel& cache) {
    absl::StrAppend(text, "L", cache.level, " ", cache.count, " × ",
                    cache.total_bytes / cache.count / 1024, " KiB");
  });
}

}  // namespace

std::vector<int> AllowedCpus() {
  constexpr int kMostCpus = 1 << 14;  // One cpu_set_t holds only 1,024.
  std::vector<cpu_set_t> mask(kMostCpus / CPU_SETSIZE);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  std::vector<int> cpus;
  if (sched_getaffinity(0, bytes, mask.data()) != 0) return cpus;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::string CpuFolder(int cpu) { return absl::StrCat("/sys/devices/system/cpu/cpu", cpu); }

Topology TopologyOf(const std::vector<int>& cpus) {
  hwloc_topology_t tree = nullptr;
  if (hwloc_topology_init(&tree) != 0) return {};
  const absl::Cleanup destroy = [&] { hwloc_topology_destroy(tree); };
  // Or it would visit each CPU, and disturb whatever is being timed there.
  hwloc_topology_set_flags(tree, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(tree) != 0) return {};
  std::map<int64_t, std::set<hwloc_obj_t>> caches;  // By level.
  std::set<hwloc_obj_t> cores;
  for (const int cpu : cpus) {
    for (hwloc_obj_t part = hwloc_get_pu_obj_by_os_index(tree, cpu); part != nullptr;
         part = part->parent) {
      if (part->type == HWLOC_OBJ_CORE) cores.insert(part);
      if (hwloc_obj_type_is_dcache(part->type) != 0 && part->attr->cache.size > 0)
        caches[part->attr->cache.depth].insert(part);
    }
  }
  Topology topology{.physical_cores = std::ssize(cores)};
  for (const auto& [level, parts] : caches) {
    CacheLevel& all = topology.caches.emplace_back(level, std::ssize(parts));
    for (const hwloc_obj* part : parts)
      all.total_bytes += static_cast<int64_t>(part->attr->cache.size);
  }
  return topology;
}

v1::Device DescribeCpu(const SystemFiles& files, const std::vector<int>& cpus) {
  v1::Device device;
  device.set_name(files.Field(kCpuInfo, "model name").value_or(""));
  device.set_kind("cpu");
  device.set_backend("cpu");
  device.set_vendor(Vendor(files));
  if (const auto memory = UsableMemoryBytes(files)) device.set_memory_bytes(*memory);

  const std::optional<double> quota = CpuQuota(files);
  const double allowed = cpus.size();
  device.set_usable_cores(
      std::max(1, static_cast<int>(std::min(allowed, quota.value_or(allowed)))));

  const Topology topology = TopologyOf(cpus);
  const std::map<std::string, std::string> facts = {
      {"instruction_sets", InstructionSets(files)},
      {"caches", CachesText(topology.caches)},
      {"allowed_cpus", absl::StrCat(cpus.size())},
      {"physical_cores", topology.physical_cores > 0 ? absl::StrCat(topology.physical_cores) : ""},
      {"cpu_quota", quota ? absl::StrCat(*quota) : ""},
      // A virtual machine's model name often hides the generation, which these two give away.
      {"cpu_family", files.Field(kCpuInfo, "cpu family").value_or("")},
      {"cpu_model", files.Field(kCpuInfo, "model\t").value_or("")}};
  for (const auto& [name, value] : facts) {
    if (!value.empty()) (*device.mutable_facts())[name] = value;
  }
  return device;
}

}  // namespace ridgeline
