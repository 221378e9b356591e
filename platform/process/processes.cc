#include "platform/process/processes.h"

#include <unistd.h>

#include <fstream>
#include <map>

#include "model/error.h"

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

// By its number, this process may be another in a /proc of an outer PID namespace.
std::string FileOf(pid_t process, const char* name) {
  return process == getpid() ? Concat("/proc/self", name) : Concat("/proc/", process, name);
}

// 0 if it has none, or has gone.
pid_t ParentOf(pid_t process) {
  std::string stat;
  std::getline(std::ifstream(Concat("/proc/", process, "/stat")), stat);
  // After its name, which may hold spaces, come its state and its parent.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  pid_t parent = 0;
  return fields >> stat >> parent ? parent : 0;
}

std::vector<pid_t> NumbersIn(const std::string& folder) {
  std::vector<pid_t> numbers;
  for (const std::filesystem::path& entry : EntriesOf(folder)) {
    if (const long number = std::strtol(entry.filename().c_str(), nullptr, 10); number > 0)
      numbers.push_back(static_cast<pid_t>(number));
  }
  return numbers;
}

}  // namespace

std::vector<pid_t> AllProcesses() { return NumbersIn("/proc"); }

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
  for (const std::filesystem::path& link : EntriesOf(Concat("/proc/", process, "/fd")))
    files.push_back(std::filesystem::read_symlink(link, closed));
  return files;
}

std::string EnvironmentOf(pid_t process) {
  return Concat(std::ifstream(Concat("/proc/", process, "/environ")).rdbuf());
}

std::optional<int64_t> MemoryOf(pid_t process, std::string_view field) {
  std::ifstream status(FileOf(process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return 1024 * std::stoll(line.substr(field.size() + 1));
  }
  return std::nullopt;
}

bool ResetPeakMemoryOf(pid_t process) {
  return std::ofstream(FileOf(process, "/clear_refs")).put('5').flush().good();
}

std::vector<int> ThreadIds() { return NumbersIn("/proc/self/task"); }

std::filesystem::path ProgramFile() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

std::filesystem::path PathOfDescriptor(int descriptor) {
  return Concat("/proc/self/fd/", descriptor);
}

bool HoldsDescriptors(const std::filesystem::path& canonical_folder) {
  return canonical_folder.string().starts_with("/proc/");
}

}  // namespace ridgeline
