#pragma once

#include <cstdint>
#include <optional>

namespace ridgeline {

// The clocks and counters of this process, as measurement reads them. Tests substitute their own.
class Meter {
 public:
  virtual ~Meter() = default;

  // Monotonic.
  virtual double Seconds() = 0;
  virtual int64_t UnixNanoseconds() = 0;
  // Of all threads together.
  virtual double CpuSeconds() = 0;
  // How long the machine has been suspended since it booted.
  virtual double SuspendedSeconds() = 0;
  virtual void Sleep(double seconds) = 0;

  // Gives freed memory back to the system.
  virtual void ReleaseMemory() = 0;
  virtual void ResetPeakMemory() = 0;
  // The high-water resident set since the reset; nothing if the system would not reset it.
  virtual std::optional<int64_t> PeakMemoryBytes() = 0;
};

Meter& ProcessMeter();

}  // namespace ridgeline
