#include <absl/strings/str_split.h>

#include <map>

#include "platform/machine/amdgpu.h"
#include "platform/machine/gpu_sensor.h"

namespace ridgeline {
namespace {

std::optional<double> Scaled(std::optional<int64_t> value, double unit) {
  return value ? std::optional(*value / unit) : std::nullopt;
}

class AmdgpuSensor : public GpuSensor {
 public:
  AmdgpuSensor(const SystemFiles& files, Gpu gpu, const Clock& clock)
      : files_(files), gpu_(std::move(gpu)), clock_(clock) {}

  GpuReading Read(const Runners& runners) override {
    const std::string& folder = gpu_.sysfs_folder;
    const auto hwmon = [&](const char* name) { return ReadHwmon(files_, folder, name); };
    const auto averaged = hwmon("power1_average");
    const auto hertz = hwmon("freq1_input");
    const auto microwatts = averaged ? averaged : hwmon("power1_input");
    const int64_t limit = hwmon("power1_cap").value_or(0);
    return {.utilization = Scaled(files_.Integer(folder + "/gpu_busy_percent"), 100),
            .memory_utilization = Scaled(files_.Integer(folder + "/mem_busy_percent"), 100),
            .clock_mhz = hertz ? Scaled(hertz, 1e6) : CurrentLevel("/pp_dpm_sclk"),
            .memory_clock_mhz = CurrentLevel("/pp_dpm_mclk"),
            .temperature_c = Scaled(hwmon("temp1_input"), 1e3),
            .power_w = Scaled(microwatts, 1e6),
            .other_processes = OtherProcesses(runners),
            .power_limit_share = limit > 0 ? Scaled(microwatts, limit) : std::nullopt};
  }

 private:
  // From the line that reads like "1: 2304Mhz *".
  std::optional<double> CurrentLevel(const char* file) const {
    for (const std::string_view line :
         absl::StrSplit(files_.Text(gpu_.sysfs_folder + file).value_or(""), '\n')) {
      const size_t value = line.find_first_not_of(' ', line.find(':') + 1);
      if (line.find('*') != std::string_view::npos) {
        return Scaled(LeadingInteger(std::string(line.substr(value))), 1);
      }
    }
    return std::nullopt;
  }

  // The time that the card's engines have spent on a process's open files.
  int64_t EngineNanoseconds(const std::string& process) const {
    std::map<std::string, int64_t> by_client;  // A duplicated descriptor repeats its client.
    for (const std::string& descriptor : files_.List(process + "/fd")) {
      const std::string target = files_.LinkName(descriptor);
      if (!target.starts_with("renderD") && !target.starts_with("card")) continue;
      const std::string info = process + "/fdinfo" + descriptor.substr(descriptor.rfind('/'));
      if (files_.Field(info, "drm-pdev") != gpu_.pci_address) continue;
      by_client[files_.Field(info, "drm-client-id").value_or(info)] =
          files_.IntegerField(info, "drm-engine-gfx").value_or(0) +
          files_.IntegerField(info, "drm-engine-compute").value_or(0);
    }
    int64_t total = 0;
    for (const auto& [client, nanoseconds] : by_client) total += nanoseconds;
    return total;
  }

  bool HasRocmQueue(const std::string& pid) const {
    const auto id = gpu_.facts.find("kfd_gpu_id");
    return id != gpu_.facts.end() &&
           std::ranges::any_of(
               files_.List("/sys/class/kfd/kfd/proc/" + pid + "/queues"),
               [&](const auto& queue) { return files_.Text(queue + "/gpuid") == id->second; });
  }

  // A desktop always has clients, so only those count that kept the card busy for over 5% of the
  // time, or have a ROCm queue, whose time is not accounted. Walking /proc is too slow to do often.
  std::optional<double> OtherProcesses(const Runners& runners) {
    const absl::Duration since = clock_.Monotonic() - scanned_at_;
    if (since < absl::Seconds(2)) return others_;
    scanned_at_ = clock_.Monotonic();
    std::map<std::string, int64_t> busy;
    int count = 0;
    for (const std::string& process : files_.List("/proc")) {
      const std::string pid = process.substr(process.rfind('/') + 1);
      const std::optional<int64_t> number = LeadingInteger(pid);
      if (!number || IsOwn(runners, static_cast<pid_t>(*number))) continue;
      busy[pid] = EngineNanoseconds(process);
      if (absl::Nanoseconds(busy[pid] - busy_[pid]) > since / 20 || HasRocmQueue(pid)) ++count;
    }
    busy_ = std::move(busy);
    if (since != absl::InfiniteDuration() || count > 0) others_ = count;
    return others_;
  }

  const SystemFiles& files_;
  Gpu gpu_;
  const Clock& clock_;
  absl::Duration scanned_at_ = -absl::InfiniteDuration();
  std::map<std::string, int64_t> busy_;  // Nanoseconds by pid, at that scan.
  std::optional<double> others_;
};

}  // namespace

std::unique_ptr<GpuSensor> NewAmdgpuSensor(const SystemFiles& files, const Gpu& gpu,
                                           const Clock& clock) {
  return std::make_unique<AmdgpuSensor>(files, gpu, clock);
}

}  // namespace ridgeline
