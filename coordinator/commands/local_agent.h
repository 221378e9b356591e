#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>
#include <stop_token>

#include "common/process/subprocess.h"
#include "coordinator/service/server.h"

namespace ridgeline {

// What an embedded `submit` runs on: a server, and a real agent as a child process, joined by a
// socket that only this user can reach. Destroying it ends both, and the agent's runner.
//
// Results that could not be stored stay in a temporary folder, and the next one for that database
// stores them before it starts.
class LocalAgent {
 public:
  struct Options {
    std::filesystem::path model_dir = ".";  // Relative models are looked for there, and then here.
    std::string engines_file;
    std::string found_engines;  // The text of a further one.
    std::map<std::string, std::string> environment;
    bool shows_start = false;  // A line of progress tells of it.
  };

  // Returns once the agent has registered.
  static absl::StatusOr<std::unique_ptr<LocalAgent>> Start(const std::string& database,
                                                           const Options& options,
                                                           std::stop_token stop);
  ~LocalAgent();

  Server& server() { return *server_; }
  // An error if the agent has exited.
  absl::Status CheckAlive();

 private:
  LocalAgent() = default;

  absl::Status AwaitReady(std::stop_token stop);

  std::filesystem::path private_folder_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Subprocess> agent_;
};

}  // namespace ridgeline
