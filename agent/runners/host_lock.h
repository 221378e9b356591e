#pragma once

#include <absl/status/statusor.h>

#include <stop_token>
#include <string>

#include "common/system/descriptor.h"

namespace ridgeline {

enum class HostUse {
  kAlone,
  kBesideOtherGpus,  // Only others that use the host this way, on other hardware, may run too.
};

struct HostLock {
  Descriptor host;
  Descriptor hardware;
};

// Waits until no other agent on this machine is measuring, whichever user runs it, and keeps them
// out while the lock lives. RIDGELINE_HOST_LOCK names another lock file.
absl::StatusOr<HostLock> LockHost(std::stop_token stop, HostUse use = HostUse::kAlone,
                                  const std::string& hardware = "");

}  // namespace ridgeline
