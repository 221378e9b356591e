#pragma once

#include <sys/types.h>

#include <vector>

namespace ridgeline {

// The leader first, whether or not it still lives.
std::vector<pid_t> GroupMembers(pid_t leader);

}  // namespace ridgeline
