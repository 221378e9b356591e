#pragma once

#include "coordinator/commands/commands.h"

namespace ridgeline {

struct HealthOptions {
  FilterFlags devices;
  std::string engines_file;
  bool soaks = false;
  int64_t soak_seconds = 60;
  absl::Duration deadline = absl::Minutes(10);  // Besides the soak.
  bool fails_on_warning = false;
};

absl::Status CheckHealth(const Endpoint& endpoint, const HealthOptions& options, Format format);

}  // namespace ridgeline
