#pragma once

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "common/system/clock.h"
#include "platform/machine/host_reading.h"

namespace ridgeline {

// Finds what keeps the agent's CPUs busy besides the agent and its children.
class OtherLoad {
 public:
  // `files` and `clock` must outlive it. The probes need `threads` of the CPUs.
  OtherLoad(const SystemFiles& files, const Clock& clock, std::vector<int> cpus, int threads);

  // Ends a stretch of time, and starts the next.
  void Look();

  // Names the load that was there in every stretch. Empty if one was quiet.
  std::string Text() const;

 private:
  const SystemFiles& files_;
  const Clock& clock_;
  std::vector<int> cpus_;
  double spare_cores_;
  Runners own_;
  std::map<std::string, double> seconds_at_start_;
  HostReading last_;
  absl::Duration looked_at_;
  double least_busy_cores_ = INFINITY;
  double least_stolen_cores_ = INFINITY;
};

}  // namespace ridgeline
