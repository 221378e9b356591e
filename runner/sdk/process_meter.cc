#include "runner/sdk/process_meter.h"

#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <thread>

#include "platform/process/processes.h"

namespace ridgeline {
namespace {

double ReadClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

class LinuxMeter : public Meter {
 public:
  double Seconds() override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  int64_t UnixNanoseconds() override {
    return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  // The process's clock lags by up to a tick for each running thread. A thread's is exact.
  double CpuSeconds() override {
    double total = 0;
    for (const unsigned thread : ThreadIds()) {
      // The kernel's name for the CPU clock of a thread, as pthread_getcpuclockid builds it.
      total += ReadClock(static_cast<clockid_t>(~thread << 3 | 6));
    }
    return total;
  }

  double SuspendedSeconds() override {
    return ReadClock(CLOCK_BOOTTIME) - ReadClock(CLOCK_MONOTONIC);
  }

  void Sleep(double seconds) override {
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  }

  void ReleaseMemory() override { malloc_trim(0); }

  void ResetPeakMemory() override { peak_was_reset_ = ResetPeakMemoryOf(getpid()); }

  std::optional<int64_t> PeakMemoryBytes() override {
    return peak_was_reset_ ? MemoryOf(getpid(), "VmHWM") : std::nullopt;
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
