#pragma once

#include <cstdint>
#include <optional>

namespace ridgeline {

// A sweep's `measure:` section, with its defaults.
struct Sampling {
  double target_error = 0.02;
  double max_seconds = 5;
  int64_t min_runs = 6;
  double cooldown_seconds = 0;
  std::optional<int64_t> warmup;  // A fixed count instead of waiting for timings to settle.
  std::optional<int64_t> runs;    // A fixed count instead of the first three settings.
};

// One timed run.
struct Sample {
  int64_t round = 0;
  int64_t unix_ns = 0;  // When it ended.
  double latency_s = 0;
};

}  // namespace ridgeline
