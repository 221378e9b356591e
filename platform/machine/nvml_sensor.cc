#include <absl/time/clock.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "common/system/log.h"
#include "platform/machine/gpu_sensor.h"
#include "platform/machine/nvml.h"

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

struct ProcessSample {
  unsigned pid;
  unsigned long long microseconds;
  unsigned compute_percent, memory_percent, encoder_percent, decoder_percent;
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

  // For a function that takes the room for its entries, and gives their count. `call` gets both.
  template <typename Entry, typename Call>
  static std::optional<std::vector<Entry>> Entries(const Call& call) {
    constexpr int kNotFound = 6;
    for (unsigned room = 16; room <= 4096; room *= 16) {
      std::vector<Entry> entries(room);
      unsigned count = room;
      const int code = call(entries.data(), &count);
      if (code == Nvml::kInsufficientSize) continue;
      if (code != Nvml::kSuccess && code != kNotFound) break;
      entries.resize(code == kNotFound ? 0 : std::min(count, room));
      return entries;
    }
    return std::nullopt;
  }

  // Those that kept the card busy for over 5% of a moment since the last reading. Nothing where the
  // driver cannot tell, as for a MIG instance.
  std::optional<std::set<unsigned>> BusyProcesses() {
    const absl::Time now = absl::Now();
    const unsigned long long since =
        absl::ToUnixMicros(std::min(std::exchange(read_at_, now), now - absl::Seconds(1)));
    const auto samples = Entries<ProcessSample>([&](ProcessSample* into, unsigned* count) {
      return nvml_->Call("nvmlDeviceGetProcessUtilization", own_, into, count, since);
    });
    if (!samples) return std::nullopt;
    std::set<unsigned> busy;
    for (const ProcessSample& sample : *samples) {
      if (sample.compute_percent > 5) busy.insert(sample.pid);
    }
    return busy;
  }

  // A desktop may hold an idle context for days.
  std::optional<double> OtherProcesses(const Runners& runners) {
    auto processes = Entries<Process>([&](Process* into, unsigned* count) {
      return nvml_->Call("nvmlDeviceGetComputeRunningProcesses_v3", own_, count, into);
    });
    if (!processes) return std::nullopt;
    const size_t own = std::erase_if(*processes, [&](const Process& process) {
      return IsOwn(runners, static_cast<pid_t>(process.pid));
    });
    const int64_t listed = std::ssize(*processes);
    if (const auto busy = BusyProcesses())
      std::erase_if(*processes, [&](const Process& one) { return !busy->contains(one.pid); });
    if (own > 0 || !options_.runners_compute) return processes->size();
    // In a container, the runners are among them under the host's pids, and one is at work.
    return std::max<int64_t>(std::min(listed - std::ssize(runners), std::ssize(*processes) - 1), 0);
  }

  Gpu gpu_;
  NvmlSensorOptions options_;
  absl::Time read_at_ = absl::InfiniteFuture();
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
