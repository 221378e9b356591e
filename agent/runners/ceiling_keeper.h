#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <vector>

#include "measure/ceilings.h"

namespace ridgeline {

// Decides when a device's ceilings are measured, checked or taken as they are.
class CeilingKeeper {
 public:
  struct ProbeRun {
    std::vector<ProbeSample> samples;
    bool contended = false;
  };
  // Runs that many passes of the probes.
  using RunProbes = std::function<absl::StatusOr<ProbeRun>(int64_t passes)>;

  CeilingKeeper(std::vector<MemoryLevel> levels, RunProbes run_probes)
      : levels_(std::move(levels)), run_probes_(std::move(run_probes)) {}

  // Keeps `stored` unless there are none, they were measured beside other load, or `check` is set
  // and a brief probe contradicts them.
  absl::Status Establish(std::optional<Ceilings> stored, bool check);

  // Whether Establish had to measure them.
  bool are_new() const { return are_new_; }

  // Measures again, and keeps the best of old and new.
  absl::Status Raise();

  // After Establish has succeeded.
  const Ceilings& ceilings() const { return ceilings_; }

 private:
  absl::StatusOr<Ceilings> Measure(int64_t passes, const std::optional<Ceilings>& earlier) const;

  std::vector<MemoryLevel> levels_;
  RunProbes run_probes_;
  Ceilings ceilings_;
  bool are_new_ = false;
};

}  // namespace ridgeline
