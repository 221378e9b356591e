#include "common/process/subprocess.h"

#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "common/system/clock.h"
#include "platform/process/processes.h"

namespace ridgeline {
namespace {

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    // No child needs the token, and a driver's crash report could show it.
    if (!changes.contains(name) && name != "RIDGELINE_TOKEN") entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

// Ends with a null pointer.
std::vector<char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = const_cast<char*>(texts[i].c_str());
  return pointers;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Subprocess>> Subprocess::Start(const Options& options) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int target = 0;
  for (const int source : {options.input, options.output, options.errors}) {
    if (source >= 0) {
      posix_spawn_file_actions_adddup2(&actions, source, target++);
    } else {
      posix_spawn_file_actions_addopen(&actions, target++, "/dev/null", O_RDWR, 0);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t unblocked;
  sigemptyset(&unblocked);
  posix_spawnattr_setsigmask(&attributes, &unblocked);
  posix_spawnattr_setflags(&attributes, options.joins_group
                                            ? POSIX_SPAWN_SETSIGMASK
                                            : POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);

  const std::vector<std::string> environment = EnvironmentWith(options.environment);
  const std::vector<char*> argv = Pointers(options.arguments);
  pid_t pid = 0;
  // Unlike fork, this is safe beside gRPC's threads.
  const int error =
      posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), Pointers(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot start ", argv[0], ": ", std::strerror(error)));
  }
  return std::unique_ptr<Subprocess>(new Subprocess(pid, options));
}

Subprocess::~Subprocess() {
  Signal(SIGKILL);
  // A process that is stuck in a driver may never die, and must not take its parent with it.
  Wait(absl::Seconds(10));
}

void Subprocess::Signal(int signal) {
  if (ending_) return;
  // Those that were stopped have started no others, and a search would delay a timed run.
  if (has_descendants_ && signal != SIGCONT) signalled_ = WithDescendants({pid_});
  for (const pid_t process : signalled_) {
    if (process != pid_) kill(process, signal);
  }
  kill(leads_ ? -pid_ : pid_, signal);
}

std::optional<std::string> Subprocess::Wait(absl::Duration timeout) {
  Clock& clock = SystemClock();
  const absl::Duration deadline = clock.Monotonic() + timeout;
  while (!ending_) {
    int status = 0;
    const pid_t reaped = waitpid(pid_, &status, WNOHANG);
    if (reaped < 0) {
      ending_ = "ended";
    } else if (reaped > 0 && WIFSIGNALED(status)) {
      const char* name = sigabbrev_np(WTERMSIG(status));
      ending_ = absl::StrCat("was killed by SIG", name != nullptr ? name : "RT");
    } else if (reaped > 0) {
      ending_ = absl::StrCat("exited with status ", WEXITSTATUS(status));
    } else if (clock.Monotonic() >= deadline) {
      break;
    } else {
      clock.Sleep(absl::Milliseconds(2), {});
    }
  }
  return ending_;
}

}  // namespace ridgeline
