#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>

namespace ridgeline {

// The bytes of a variable that is given in GB.
absl::StatusOr<int64_t> BytesOfSetting(const char* variable, double usual_gigabytes);

// What models may still take of a folder's disk. The rest is kept for the spool and the system.
absl::StatusOr<int64_t> RoomForModels(const std::filesystem::path& folder);

// FailedPrecondition, with the remedy, unless there is room for so many more bytes.
absl::Status CheckRoomFor(int64_t bytes, const std::filesystem::path& folder);

}  // namespace ridgeline
