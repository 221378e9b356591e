#include "common/system/process_tree.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace ridgeline {
namespace {

// A process may end while its folder is read, which only cuts the list short.
std::vector<std::filesystem::path> EntriesOf(const std::string& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    paths.push_back(entry->path());
  return paths;
}

// 0 if it has none, or has gone.
pid_t ParentOf(pid_t process) {
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", process, "/stat")), stat);
  // After its name, which may hold spaces, come its state and its parent.
  const std::vector<std::string> fields =
      absl::StrSplit(stat.substr(stat.rfind(')') + 1), absl::MaxSplits(' ', 3));
  pid_t parent = 0;
  return fields.size() > 2 && absl::SimpleAtoi(fields[2], &parent) ? parent : 0;
}

}  // namespace

std::vector<pid_t> AllProcesses() {
  std::vector<pid_t> processes;
  for (const std::filesystem::path& entry : EntriesOf("/proc")) {
    if (pid_t pid = 0; absl::SimpleAtoi(entry.filename().string(), &pid)) processes.push_back(pid);
  }
  return processes;
}

std::set<pid_t> WithDescendants(std::set<pid_t> roots) {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t process : AllProcesses()) {
    // The kernel's threads, of which a large machine has thousands, are in no group.
    if (getpgid(process) > 0) children[ParentOf(process)].push_back(process);
  }
  for (std::vector<pid_t> unvisited(roots.begin(), roots.end()); !unvisited.empty();) {
    const pid_t parent = unvisited.back();
    unvisited.pop_back();
    for (const pid_t child : children[parent]) {
      if (roots.insert(child).second) unvisited.push_back(child);
    }
  }
  return roots;
}

bool DescendsFrom(pid_t process, const std::set<pid_t>& roots) {
  while (process > 0 && !roots.contains(process)) process = ParentOf(process);
  return process > 0;
}

std::vector<std::string> OpenFilesOf(pid_t process) {
  std::vector<std::string> files;
  std::error_code closed;
  for (const std::filesystem::path& link : EntriesOf(absl::StrCat("/proc/", process, "/fd")))
    files.push_back(std::filesystem::read_symlink(link, closed));
  return files;
}

}  // namespace ridgeline
