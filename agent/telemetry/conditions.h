#pragma once

#include <map>
#include <string>

#include "platform/machine/host_reading.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

// Adds up what the host did during one case's turns, and flags the case on that evidence.
class Conditions {
 public:
  // `seconds` lie between the two readings.
  void Add(const HostReading& before, const HostReading& after, double seconds);

  struct Limits {
    // Cores that others may use without being in the way.
    double spare_cores = 0;
    // The highest clock that the lease has seen under load. 0 if the CPU's clock does not matter.
    double best_clock_mhz = 0;
  };

  bool IsContended(double spare_cores) const;

  // Writes the evidence and the flags that it supports.
  void Conclude(const Limits& limits, v1::Result& result) const;

 private:
  // An amount, and the time over which it could be read.
  struct Total {
    double amount = 0;
    double seconds = 0;
  };

  bool Exceeds(const char* name, double mean) const;

  std::map<std::string, Total> totals_;
  bool on_battery_ = false;
};

}  // namespace ridgeline
