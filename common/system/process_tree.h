#pragma once

#include <sys/types.h>

#include <set>
#include <string>
#include <vector>

namespace ridgeline {

std::vector<pid_t> AllProcesses();

// These, whether or not they still live, and all that descend from them, in any group or session.
std::set<pid_t> WithDescendants(std::set<pid_t> roots);

bool DescendsFrom(pid_t process, const std::set<pid_t>& roots);

// As the kernel names them. None for another user's process.
std::vector<std::string> OpenFilesOf(pid_t process);

}  // namespace ridgeline
