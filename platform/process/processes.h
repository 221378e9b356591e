#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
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

// Its variables, each with a null after it. Empty for another user's process.
std::string EnvironmentOf(pid_t process);

// A field of its status, such as "VmHWM" or "RssAnon", in bytes.
std::optional<int64_t> MemoryOf(pid_t process, std::string_view field);

// Starts "VmHWM" anew. Returns whether the kernel has let it.
bool ResetPeakMemoryOf(pid_t process);

// Of this process.
std::vector<int> ThreadIds();
std::filesystem::path ProgramFile();
std::filesystem::path PathOfDescriptor(int descriptor);

// Whether the links in a folder stand for open descriptors, so that their targets are no paths.
bool HoldsDescriptors(const std::filesystem::path& canonical_folder);

}  // namespace ridgeline
