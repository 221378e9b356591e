#include "common/system/disk_room.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"

namespace ridgeline {

absl::StatusOr<int64_t> BytesOfSetting(const char* variable, double usual_gigabytes) {
  const std::string text = Env(variable).value_or(absl::StrCat(usual_gigabytes));
  if (double gigabytes = 0; absl::SimpleAtod(text, &gigabytes) && gigabytes >= 0 && gigabytes < 1e9)
    return static_cast<int64_t>(gigabytes * 1e9);
  return absl::InvalidArgumentError(
      absl::StrCat(variable, " is '", text, "'; set it to a number of GB, such as 20"));
}

absl::StatusOr<int64_t> RoomForModels(const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const int64_t reserve, BytesOfSetting("RIDGELINE_DISK_RESERVE_GB", 2));
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  const std::filesystem::space_info space = std::filesystem::space(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot write in " + folder.string());
  return std::max<int64_t>(static_cast<int64_t>(space.available) - reserve, 0);
}

absl::Status CheckRoomFor(int64_t bytes, const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const int64_t room, RoomForModels(folder));
  if (bytes <= room) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "it needs ", HumanBytes(bytes), " in ", folder.string(), ", whose disk has ",
      HumanBytes(room),
      " above its reserve; free some space there, or lower RIDGELINE_DISK_RESERVE_GB"));
}

}  // namespace ridgeline
