#include "common/system/process_group.h"

#include <absl/strings/numbers.h>
#include <unistd.h>

#include <filesystem>

namespace ridgeline {

std::vector<pid_t> GroupMembers(pid_t leader) {
  std::vector<pid_t> members = {leader};
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &pid) && pid != leader &&
        getpgid(pid) == leader)
      members.push_back(pid);
  }
  return members;
}

}  // namespace ridgeline
