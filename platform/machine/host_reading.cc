#include "platform/machine/host_reading.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>

#include "platform/machine/cgroup.h"
#include "platform/machine/cpu.h"
#include "platform/machine/host.h"
#include "platform/process/processes.h"

namespace ridgeline {
namespace {

using Fields = std::vector<std::string>;

double Seconds(const Fields& ticks, std::initializer_list<size_t> indices) {
  double total = 0;
  for (const size_t index : indices) total += LeadingInteger(ticks[index]).value_or(0);
  return total / sysconf(_SC_CLK_TCK);
}

void Add(std::optional<double>& total, double amount) { total = total.value_or(0) + amount; }

void ReadCpuTimes(const SystemFiles& files, const std::vector<int>& cpus, HostReading& reading) {
  enum Field : size_t { kName, kUser, kNice, kSystem, kIdle, kIoWait, kIrq, kSoftIrq, kSteal };
  std::set<std::string> names;
  for (const int cpu : cpus) names.insert(absl::StrCat("cpu", cpu));
  for (const std::string_view line : absl::StrSplit(files.Text("/proc/stat").value_or(""), '\n')) {
    if (!line.starts_with("cpu")) continue;
    const Fields ticks = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (ticks.size() <= kSteal || !names.contains(ticks[kName])) continue;
    Add(reading.busy_seconds, Seconds(ticks, {kUser, kNice, kSystem, kIrq, kSoftIrq}));
    Add(reading.steal_seconds, Seconds(ticks, {kSteal}));
  }
}

// From the end of the process's name, which may hold spaces.
Fields StatOf(const SystemFiles& files, const absl::AlphaNum& pid) {
  const std::string stat = files.Text(absl::StrCat("/proc/", pid, "/stat")).value_or("");
  return absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ', absl::SkipEmpty());
}

std::optional<double> ProcessSeconds(const SystemFiles& files, const absl::AlphaNum& pid,
                                     bool with_ended_children = false) {
  constexpr size_t kUser = 11;
  constexpr size_t kSystem = 12;
  const Fields fields = StatOf(files, pid);
  if (fields.size() <= kSystem) return std::nullopt;
  if (with_ended_children && fields.size() > kSystem + 2)
    return Seconds(fields, {kUser, kSystem, kSystem + 1, kSystem + 2});
  return Seconds(fields, {kUser, kSystem});
}

}  // namespace

bool IsOwn(const Runners& runners, pid_t pid) { return DescendsFrom(pid, runners); }

HostReading ReadHost(const SystemFiles& files, const std::vector<int>& cpus,
                     const Runners& runners) {
  HostReading reading{.runner_seconds = ProcessSeconds(files, "self").value_or(0)};
  for (const pid_t process : WithDescendants(runners)) {
    // A server that is started again would otherwise take its time out of the sum.
    const std::optional<double> seconds =
        ProcessSeconds(files, process, /*with_ended_children=*/true);
    if (!seconds && runners.contains(process)) reading.runner_seconds.reset();
    if (reading.runner_seconds) *reading.runner_seconds += seconds.value_or(0);
  }
  ReadCpuTimes(files, cpus, reading);
  reading.quota_throttled_seconds = QuotaThrottledSeconds(files);
  reading.on_battery = PowerSource(files) == "battery";
  for (const int cpu : cpus) {
    if (const auto khz = files.Integer(CpuFolder(cpu) + "/cpufreq/scaling_cur_freq")) {
      reading.clock_mhz = std::max(reading.clock_mhz.value_or(0), *khz / 1000.0);
    }
    for (const char* counter : {"core_throttle_count", "package_throttle_count"}) {
      const auto count = files.Integer(CpuFolder(cpu) + "/thermal_throttle/" + counter);
      if (count) Add(reading.thermal_throttle_count, *count);
    }
  }
  return reading;
}

std::map<std::string, double> SecondsOfOthers(const SystemFiles& files,
                                              const std::vector<int>& cpus,
                                              const Runners& runners) {
  constexpr size_t kProcessor = 36;
  const std::set<pid_t> own = WithDescendants(runners);
  std::map<std::string, double> seconds;
  for (const pid_t pid : AllProcesses()) {
    const Fields fields = StatOf(files, pid);
    if (own.contains(pid) || fields.size() <= kProcessor ||
        std::ranges::count(cpus, LeadingInteger(fields[kProcessor])) == 0)
      continue;
    const std::string name = files.Text(absl::StrCat("/proc/", pid, "/comm")).value_or("");
    seconds[absl::StrCat(name, " (pid ", pid, ")")] = ProcessSeconds(files, pid).value_or(0);
  }
  return seconds;
}

}  // namespace ridgeline
