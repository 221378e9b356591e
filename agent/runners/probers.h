#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/runners/ceiling_keeper.h"
#include "agent/runners/execution.h"
#include "platform/machine/host_reading.h"

namespace ridgeline {

// The processes that probe a device's ceilings, none of which is ever timed.
class Probers {
 public:
  // Both must outlive it. The calls that probe need the device to have a prober.
  Probers(const Execution& execution, const LocalDevice& device)
      : execution_(execution), device_(device) {}

  std::vector<MemoryLevel> LevelsFor(int threads) const;

  // In a process that ends with it. With an `arithmetic`, it probes only that.
  absl::StatusOr<CeilingKeeper::ProbeRun> Calibrate(const Setup& setup,
                                                    const std::string& arithmetic, int64_t passes,
                                                    Runners others);

  // Gives the probe's rate. Its process stays for the next turn.
  absl::StatusOr<double> TakeTurn(protocol::ProbeTurn request);

  Runners pids() const;
  void EndAll() { runners_.clear(); }

 private:
  absl::StatusOr<LiveRunner*> RunnerFor(const std::string& key);
  Setup ForProber(const Setup& setup) const;

  const Execution& execution_;
  const LocalDevice& device_;
  std::map<std::string, std::unique_ptr<LiveRunner>> runners_;
};

}  // namespace ridgeline
