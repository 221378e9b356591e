#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "measure/profile.h"

namespace ridgeline {

// One case on the device, ready to run again and again.
class Runnable {
 public:
  virtual ~Runnable() = default;

  // One timed run. Returns once the device has finished.
  virtual void Run() = 0;
  // Of the latest run, if another program timed it.
  virtual std::optional<double> OwnSeconds() const { return std::nullopt; }

  // What a run's time is divided by to give `latency_s`.
  virtual int64_t steps() const = 0;
  // Of one run. 0 if the workload has none.
  virtual int64_t tokens() const { return 0; }
  // As Batch::TraceInto.
  virtual void TraceInto(std::vector<Span>*) {}
};

// What a case's check found, whether or not it passed.
struct Evidence {
  std::optional<double> logit_error;
  std::map<std::string, double> conditions;
  std::set<std::string> flags;
};

// The cases of one request, as measurement sees them.
class Workload {
 public:
  virtual ~Workload() = default;

  virtual size_t size() const = 0;
  // Comes first for each case. Throws Error if the case cannot run or computes the wrong thing.
  // The evidence lives until the case ends, and its runs may add to it.
  virtual void Check(size_t index, Evidence& evidence) = 0;
  virtual std::unique_ptr<Runnable> Start(size_t index) = 0;

  // As in Engine.
  virtual void ResetPeakDeviceMemory() {}
  virtual std::optional<int64_t> PeakDeviceMemoryBytes() { return std::nullopt; }
};

}  // namespace ridgeline
