#include "runner/measure/process_meter.h"

#include <malloc.h>

#include <chrono>
#include <fstream>
#include <string>
#include <thread>

namespace ridgeline {
namespace {

class LinuxMeter : public Meter {
 public:
  double Seconds() override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  int64_t UnixNanoseconds() override {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  void Sleep(double seconds) override {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  }

  void ReleaseMemory() override { malloc_trim(0); }

  void ResetPeakMemory() override {
    constexpr char kResetHighWaterMark = '5';
    peak_was_reset_ =
        std::ofstream("/proc/self/clear_refs").put(kResetHighWaterMark).flush().good();
  }

  std::optional<int64_t> PeakMemoryBytes() override {
    std::ifstream status("/proc/self/status");
    for (std::string line; peak_was_reset_ && std::getline(status, line);) {
      if (line.starts_with("VmHWM:")) return std::stoll(line.substr(6)) * 1024;
    }
    return std::nullopt;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool peak_was_reset_ = false;
};

}  // namespace

Meter& ProcessMeter() {
  static LinuxMeter meter;
  return meter;
}

}  // namespace ridgeline
