#pragma once

#include <map>
#include <string>

#include "agent/telemetry/host_reading.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Adds up what the host did during one case's turns, and flags the case on that evidence.
class Conditions {
 public:
  // `seconds` lie between the two readings.
  void Add(const HostReading& before, const HostReading& after, double seconds);

  // Writes the evidence and the flags that it supports. `best_clock_mhz` is the highest clock that
  // the lease has seen under load.
  void Conclude(double best_clock_mhz, v1::Result& result) const;

 private:
  // An amount, and the time over which it could be read.
  struct Total {
    double amount = 0;
    double seconds = 0;
  };

  std::map<std::string, Total> totals_;
  bool on_battery_ = false;
};

}  // namespace ridgeline
