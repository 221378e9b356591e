#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace ridgeline {

// A child process in a process group of its own, so that Ctrl-C reaches only its parent, which then
// ends it in good order. Not thread-safe.
class Subprocess {
 public:
  struct Options {
    std::vector<std::string> arguments;  // The program first, which PATH may find. No shell.
    // Descriptors for the child's standard streams. -1 is /dev/null.
    int input = -1;
    int output = -1;
    int errors = -1;
    std::map<std::string, std::string> environment;  // Set on top of this process's.
    bool joins_group = false;      // It is stopped and ended with this process, and has no group.
    bool has_descendants = false;  // Signals reach them too, even those that have left its group.
  };

  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(const Options& options);

  Subprocess(const Subprocess&) = delete;
  // Kills the child if it still runs.
  ~Subprocess();

  pid_t pid() const { return pid_; }
  // To its whole group.
  void Signal(int signal);

  // How the child ended, as in "was killed by SIGSEGV". Nothing if it outlasts `timeout`.
  std::optional<std::string> Wait(absl::Duration timeout);

 private:
  Subprocess(pid_t pid, const Options& options)
      : pid_(pid), leads_(!options.joins_group), has_descendants_(options.has_descendants) {}

  pid_t pid_;
  bool leads_;
  bool has_descendants_;
  std::set<pid_t> signalled_;  // With its descendants, as they last were.
  std::optional<std::string> ending_;
};

}  // namespace ridgeline
