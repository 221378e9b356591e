#pragma once

#include <absl/time/time.h>

#include <stop_token>

#include "agent/counters/profiler.h"
#include "common/process/runner_process.h"
#include "ridgeline/v1/types.pb.h"

namespace ridgeline {

struct CountedCase {
  RunnerCommand runner;
  protocol::Load load;
  Work work;
  absl::Duration patience;  // For each run of the profiler.
  std::stop_token stop;
};

// Runs the case in a new runner under the profiler, and gives the result's operators their counts.
// Whatever fails, the result keeps its timings, and says in `counters_error` what is missing.
void AddGpuCounters(const Profiler& profiler, const CountedCase& counted, v1::Result& result);

}  // namespace ridgeline
