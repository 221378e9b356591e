#include <algorithm>
#include <vector>

#include "agent/devices/nvml.h"
#include "agent/telemetry/gpu_sensor.h"
#include "common/system/log.h"

namespace ridgeline {
namespace {

struct Utilization {
  unsigned gpu, memory;
};

struct Process {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
};

// Owns all that it uses, so that a reading can be abandoned.
class NvmlCard {
 public:
  NvmlCard(Gpu gpu, NvmlSensorOptions options)
      : gpu_(std::move(gpu)), options_(std::move(options)) {}

  GpuReading Read(const Runners& runners) {
    if (!nvml_ && !Open()) return {};
    constexpr int kSmClock = 1;
    constexpr int kMemoryClock = 2;
    constexpr int kCoreSensor = 0;
    GpuReading reading{
        .clock_mhz = Number<unsigned>(1, "nvmlDeviceGetClockInfo", kSmClock),
        .memory_clock_mhz = Number<unsigned>(1, "nvmlDeviceGetClockInfo", kMemoryClock),
        .temperature_c = Number<unsigned>(1, "nvmlDeviceGetTemperature", kCoreSensor),
        .power_w = Number<unsigned>(1e3, "nvmlDeviceGetPowerUsage"),
        .energy_j = Number<unsigned long long>(1e3, "nvmlDeviceGetTotalEnergyConsumption"),
        .other_processes = OtherProcesses(runners),
        .throttle_reasons = ThrottleReasons()};
    if (const auto busy = nvml_->Get<Utilization>("nvmlDeviceGetUtilizationRates", own_)) {
      reading.utilization = busy->gpu / 100.0;
      reading.memory_utilization = busy->memory / 100.0;
    }
    return reading;
  }

 private:
  bool Open() {
    const auto nvml = Nvml::Open(options_.library);
    if (!nvml.ok()) return false;
    const auto handle = [&](const std::string& uuid) {
      return (*nvml)->Get<Nvml::Device>("nvmlDeviceGetHandleByUUID", uuid.c_str());
    };
    const auto own = handle(gpu_.uuid);
    const auto board = gpu_.parent_uuid.empty() ? own : handle(gpu_.parent_uuid);
    if (!own || !board) return false;
    nvml_ = *nvml;
    own_ = *own;
    board_ = *board;
    return true;
  }

  template <typename Answer, typename... Arguments>
  std::optional<double> Number(double unit, const char* function, Arguments... arguments) const {
    const auto answer = nvml_->Get<Answer>(function, board_, arguments...);
    return answer ? std::optional(static_cast<double>(*answer) / unit) : std::nullopt;
  }

  std::optional<std::set<std::string>> ThrottleReasons() const {
    auto bits = nvml_->Get<unsigned long long>("nvmlDeviceGetCurrentClocksEventReasons", board_);
    if (!bits)
      bits = nvml_->Get<unsigned long long>("nvmlDeviceGetCurrentClocksThrottleReasons", board_);
    if (!bits) return std::nullopt;
    std::set<std::string> reasons;
    for (const auto& [mask, reason] :
         {std::pair(0x4U, "power_cap"), std::pair(0x8U, "slowdown"), std::pair(0x60U, "thermal"),
          std::pair(0x80U, "power_brake")}) {
      if ((*bits & mask) != 0) reasons.insert(reason);
    }
    return reasons;
  }

  std::optional<double> OtherProcesses(const Runners& runners) const {
    std::vector<Process> processes;
    unsigned count = 0;
    int code = Nvml::kInsufficientSize;
    for (size_t room = 16; code == Nvml::kInsufficientSize && room <= 4096; room *= 16) {
      processes.resize(count = room);
      code = nvml_->Call("nvmlDeviceGetComputeRunningProcesses_v3", own_, &count, processes.data());
    }
    if (code != Nvml::kSuccess) return std::nullopt;
    processes.resize(count);
    const double listed = std::ranges::count_if(processes, [&](const Process& process) {
      return IsOwn(runners, static_cast<pid_t>(process.pid));
    });
    return std::max(
        0.0, count - std::max<double>(options_.runners_compute ? runners.size() : 0, listed));
  }

  Gpu gpu_;
  NvmlSensorOptions options_;
  std::shared_ptr<const Nvml> nvml_;
  Nvml::Device own_ = nullptr;
  Nvml::Device board_ = nullptr;  // For a MIG instance, its card.
};

class NvmlSensor : public GpuSensor {
 public:
  NvmlSensor(const Gpu& gpu, const NvmlSensorOptions& options)
      : card_(std::make_shared<NvmlCard>(gpu, options)), timeout_(options.timeout) {}

  GpuReading Read(const Runners& runners) override {
    if (!card_) return {};
    const auto reading =
        WithinDeadline(timeout_, [card = card_, runners] { return card->Read(runners); });
    if (reading) return *reading;
    LogWarning("NVML hangs, so the rest of this lease has no GPU telemetry");
    card_.reset();
    return {};
  }

 private:
  std::shared_ptr<NvmlCard> card_;
  absl::Duration timeout_;
};

}  // namespace

std::unique_ptr<GpuSensor> NewNvmlSensor(const Gpu& gpu, const NvmlSensorOptions& options) {
  return std::make_unique<NvmlSensor>(gpu, options);
}

}  // namespace ridgeline
