#pragma once

#include "coordinator/tasks/target.h"

namespace ridgeline {

struct TuneOptions {
  TargetOptions target;  // Of one model and one engine.
  std::string phase = "decode";
  std::optional<int64_t> sequence_length;
  std::optional<int64_t> new_tokens;
  int64_t batch_size = 1;
  std::optional<int64_t> context;
  std::optional<double> gpu_memory_gbytes;
  std::vector<std::string> kv_types;
  std::string budget;
  double seconds = 300;
};

absl::Status Tune(const Endpoint& endpoint, const TuneOptions& options, Format format);

}  // namespace ridgeline
