#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "measure/ceilings.h"

namespace ridgeline {

// The passes of one look at the ceilings, as RIDGELINE_PROBE_PASSES sets them.
absl::StatusOr<int64_t> ProbePassesOfEnvironment();

// Decides when a device's ceilings are measured, checked or taken as they are.
class CeilingKeeper {
 public:
  struct ProbeRun {
    std::vector<ProbeSample> samples;
    bool contended = false;
  };
  // Runs that many passes of the probes.
  using RunProbes = std::function<absl::StatusOr<ProbeRun>(int64_t passes)>;

  CeilingKeeper(std::vector<MemoryLevel> levels, int64_t passes, RunProbes run_probes)
      : levels_(std::move(levels)), passes_(passes), run_probes_(std::move(run_probes)) {}

  // Keeps `stored` unless there are none, they were measured beside other load, or `check` is set
  // and a brief probe contradicts them.
  absl::Status Establish(std::optional<Ceilings> stored, bool check);

  // Whether Establish had to measure them.
  bool are_new() const { return are_new_; }

  // After Establish. Adds the FLOP/s in another arithmetic, unless they are among the stored ones
  // or its probes give no sample.
  absl::Status Include(const std::string& arithmetic, const RunProbes& run_probes);

  // Measures again, and keeps the best of old and new.
  absl::Status Raise();

  // After Establish has succeeded.
  const Ceilings& ceilings() const { return ceilings_; }
  // As they are probed.
  const std::vector<MemoryLevel>& levels() const { return levels_; }

 private:
  struct Arithmetic {
    RunProbes run_probes;
    bool had_quiet_run = false;
  };

  absl::StatusOr<Ceilings> Measure(const RunProbes& run_probes, int64_t passes,
                                   const std::optional<Ceilings>& earlier) const;
  absl::Status Add(Arithmetic& arithmetic);

  std::vector<MemoryLevel> levels_;
  int64_t passes_;
  RunProbes run_probes_;
  std::map<std::string, Arithmetic> included_;
  Ceilings ceilings_;
  bool are_new_ = false;
};

}  // namespace ridgeline
