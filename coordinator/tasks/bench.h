#pragma once

#include "coordinator/tasks/target.h"

namespace ridgeline {

// The lists are as llama-bench's.
struct BenchOptions {
  TargetOptions target;
  std::vector<int64_t> prompts = {512};
  std::vector<int64_t> new_tokens = {128};
  std::vector<int64_t> depths = {0};
  std::vector<int64_t> threads;
  std::vector<int64_t> users;
  int64_t runs = 5;
  std::map<std::string, std::string> tags;
  bool prints_sweep = false;
};

absl::Status Bench(const Endpoint& endpoint, const BenchOptions& options, Format format);

}  // namespace ridgeline
