#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <filesystem>
#include <stop_token>

#include "common/system/descriptor.h"

// Locks between processes. One is held until its descriptor closes, which the kernel sees
// to even if the holder is killed. The file and its folders are made if they are missing.
namespace ridgeline {

enum class LockMode { kExclusive, kShared };

// Unavailable: another holder has it.
absl::StatusOr<Descriptor> TryLock(const std::filesystem::path& file,
                                   LockMode mode = LockMode::kExclusive);

// Cancelled: a stop was requested first. DeadlineExceeded: its holder seems to be stuck.
absl::StatusOr<Descriptor> WaitForLock(const std::filesystem::path& file, std::stop_token stop,
                                       LockMode mode = LockMode::kExclusive,
                                       absl::Duration patience = absl::Hours(2));

}  // namespace ridgeline
