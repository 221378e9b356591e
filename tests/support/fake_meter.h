#pragma once

#include "runner/sdk/process_meter.h"

namespace ridgeline {

// Its time moves only when told to.
class FakeMeter : public Meter {
 public:
  double Seconds() override { return now; }
  int64_t UnixNanoseconds() override { return static_cast<int64_t>(now * 1e9); }
  double CpuSeconds() override { return now; }
  double SuspendedSeconds() override { return now >= suspends_at ? 3600 : 0; }
  void Sleep(double seconds) override { now += seconds; }
  void ReleaseMemory() override {}
  void ResetPeakMemory() override {}
  std::optional<int64_t> PeakMemoryBytes() override { return std::nullopt; }

  double now = 0;
  double suspends_at = 1e9;
};

}  // namespace ridgeline
