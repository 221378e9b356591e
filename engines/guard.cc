#include "engines/guard.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>

#include "model/error.h"

namespace ridgeline {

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
  const pid_t guard = pipe2(lifeline.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (guard < 0) throw Error(Fault::kInternal, "cannot start a process: ", std::strerror(errno));
  if (guard > 0) {
    setpgid(guard, guard);  // Out of reach of what pauses and kills the group.
    close(lifeline[0]);
    return folder;
  }
  // A service manager signals all processes at once, and the others must go first.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, lifeline[1]})
    close(descriptor);
  char never = 0;
  TEMP_FAILURE_RETRY(read(lifeline[0], &never, 1));
  setpgid(0, 0);
  kill(-group, SIGKILL);
  std::filesystem::remove_all(folder, ignored);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace ridgeline
