#include "platform/process/guard.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "model/error.h"
#include "platform/process/processes.h"

namespace ridgeline {
namespace {

constexpr const char* kMark = "RIDGELINE_SCRATCH";

// With their host gone, they no longer descend from it. One that has left its group still has the
// mark in its environment.
void KillOrphans(pid_t group, const std::string& folder) {
  const std::string mark = Concat(kMark, "=", folder);
  std::set<pid_t> orphans;
  for (const pid_t process : AllProcesses()) {
    if (getpgid(process) == group || EnvironmentOf(process).find(mark) != std::string::npos)
      orphans.insert(process);
  }
  for (const pid_t process : WithDescendants(orphans)) kill(process, SIGKILL);
}

[[noreturn]] void Guard(int lifeline, pid_t group, const std::string& folder) {
  // A service manager signals all processes at once, and the others must go first.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(descriptor);
  char never = 0;
  TEMP_FAILURE_RETRY(read(lifeline, &never, 1));
  KillOrphans(group, folder);
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace

std::filesystem::path StartGuard(const std::filesystem::path& parent) {
  std::error_code ignored;
  std::filesystem::create_directories(parent, ignored);
  std::string folder = std::filesystem::absolute(parent) / "XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    throw Error(Fault::kInvalid, "cannot make a folder in ", parent.string(), ": ",
                std::strerror(errno), "; set XDG_CACHE_HOME to a writable one");
  }
  setpgid(0, 0);
  const pid_t group = getpid();
  std::array<int, 2> lifeline{};
  const pid_t child = pipe2(lifeline.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child == 0) {
    // As an orphan in a group of its own, the guard is out of reach of what pauses and kills these.
    setpgid(0, 0);
    close(lifeline[1]);
    const pid_t guard = fork();
    if (guard == 0) Guard(lifeline[0], group, folder);
    std::_Exit(guard < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
  }
  if (int status = 0; child < 0 || waitpid(child, &status, 0) < 0 || status != 0)
    throw Error(Fault::kInternal,
                "cannot start a process; check the limits on processes and files");
  close(lifeline[0]);
  setenv(kMark, folder.c_str(), 1);
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // So a server that turns into a daemon stays a descendant.
  return folder;
}

}  // namespace ridgeline
