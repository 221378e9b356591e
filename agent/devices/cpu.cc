#include "agent/devices/cpu.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <sched.h>

#include <algorithm>
#include <map>
#include <set>

#include "agent/devices/cgroup.h"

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

std::vector<CacheLevel> CacheLevels(const SystemFiles& files, const std::vector<int>& cpus) {
  std::map<int64_t, std::map<std::string, int64_t>> kib;  // By level, then by who shares the cache.
  for (const int cpu : cpus) {
    for (const std::string& cache : files.List(CpuFolder(cpu) + "/cache", "index")) {
      const auto level = files.Integer(cache + "/level");
      const auto size = files.Integer(cache + "/size");
      if (!level || !size || files.Text(cache + "/type") == "Instruction") continue;
      kib[*level][files.Text(cache + "/shared_cpu_list").value_or(cache)] = *size;
    }
  }
  std::vector<CacheLevel> levels;
  for (const auto& [level, caches] : kib) {
    levels.push_back({.level = level, .count = std::ssize(caches)});
    for (const auto& [sharers, size] : caches) levels.back().total_bytes += size * 1024;
  }
  return levels;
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

  std::set<std::string> physical_cores;
  for (const int cpu : cpus) {
    const std::string folder = CpuFolder(cpu);
    physical_cores.insert(files.Text(folder + "/topology/thread_siblings_list").value_or(folder));
  }
  const std::map<std::string, std::string> facts = {
      {"instruction_sets", InstructionSets(files)},
      {"caches", CachesText(CacheLevels(files, cpus))},
      {"allowed_cpus", absl::StrCat(cpus.size())},
      {"physical_cores", absl::StrCat(physical_cores.size())},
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
