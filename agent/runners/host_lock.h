#pragma once

#include <absl/status/statusor.h>

#include <stop_token>

#include "common/descriptor.h"

namespace ridgeline {

// Waits until no other agent on this machine is measuring, whichever user runs it, and keeps them
// out until the descriptor closes. RIDGELINE_HOST_LOCK names another lock file.
absl::StatusOr<Descriptor> LockHost(std::stop_token stop);

}  // namespace ridgeline
