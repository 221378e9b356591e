#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace ridgeline {

// A sweep's `measure:` section, with its defaults.
struct Sampling {
  double target_error = 0.02;
  double max_seconds = 5;
  int64_t min_runs = 6;
  double cooldown_seconds = 0;
  std::optional<int64_t> warmup;  // A fixed count instead of waiting for timings to settle.
  std::optional<int64_t> runs;    // A fixed count instead of the first three settings.
  int64_t least_samples = 0;      // For a percentile.
};

// Each needs two samples beyond it.
inline constexpr int64_t kSamplesForP90 = 20;
inline constexpr int64_t kSamplesForP99 = 200;

// One request of the serve phase. Its times count from its planned arrival.
struct ServedRequest {
  int64_t round = 0;
  int64_t unix_ns = 0;  // When it ended.
  double latency_s = 0;
  double ttft_s = 0;
  int64_t tokens = 0;
  std::string error;  // If it failed or was cut.
};

// One timed run.
struct Sample {
  int64_t round = 0;
  int64_t unix_ns = 0;  // When it ended.
  double latency_s = 0;
};

}  // namespace ridgeline
