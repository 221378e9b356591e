#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <stop_token>

#include "common/descriptor.h"

// Exclusive locks between processes. One is held until its descriptor closes, which the kernel sees
// to even if the holder is killed. The file and its folders are made if they are missing.
namespace ridgeline {

// Unavailable: another holder has it.
absl::StatusOr<Descriptor> TryLock(const std::filesystem::path& file);

// Cancelled: a stop was requested first.
absl::StatusOr<Descriptor> WaitForLock(const std::filesystem::path& file, std::stop_token stop);

}  // namespace ridgeline
