#include "coordinator/cli/local_agent.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "common/clock.h"
#include "common/paths.h"
#include "common/status.h"

namespace ridgeline {
namespace {

absl::StatusOr<std::filesystem::path> MakePrivateFolder() {
  // A socket's path holds at most 107 bytes, and gRPC reads it as a URI.
  const auto suits = [](const std::string& parent) {
    return parent.starts_with('/') && parent.size() < 70 &&
           parent.find_first_of("%?# ") == std::string::npos;
  };
  for (const std::string& parent : {Env("TMPDIR").value_or(""), std::string("/tmp")}) {
    std::string path = parent + "/ridgeline-XXXXXX";
    if (suits(parent) && mkdtemp(path.data()) != nullptr) return path;
  }
  return absl::FailedPreconditionError(
      "cannot make a folder in /tmp; set TMPDIR to a writable one");
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalAgent>> LocalAgent::Start(
    const std::string& database, const std::filesystem::path& model_dir, std::stop_token stop) {
  if (access((ProgramDirectory() / "agent").c_str(), X_OK) != 0) {
    return absl::FailedPreconditionError(
        "no agent is installed in " + ProgramDirectory().string() +
        "; install a package that has one, or give --server HOST:PORT");
  }
  std::unique_ptr<LocalAgent> local(new LocalAgent);
  ASSIGN_OR_RETURN(local->private_folder_, MakePrivateFolder());
  const std::string address = "unix:" + (local->private_folder_ / "socket").string();
  ASSIGN_OR_RETURN(
      local->server_,
      Server::Start({.database = database, .listen = address, .scheduling = {.embedded = true}}));
  ASSIGN_OR_RETURN(
      local->agent_,
      Subprocess::Start(
          {.arguments = {ProgramDirectory() / "agent", "run", "--embedded", "--parent",
                         std::to_string(getpid()), "--server", address, "--state-dir",
                         local->private_folder_, "--model-dir", model_dir, "--model-dir", "."},
           .errors = STDERR_FILENO}));
  while (!local->server_->HasConnectedDevice()) {
    RETURN_IF_ERROR(local->CheckAlive());
    if (!SystemClock().Sleep(absl::Milliseconds(10), stop))
      return absl::CancelledError("Interrupted.");
  }
  return local;
}

LocalAgent::~LocalAgent() {
  if (agent_) {
    agent_->Signal(SIGTERM);
    agent_->Wait(absl::Seconds(10));
    agent_.reset();
  }
  server_.reset();
  std::error_code ignored;
  if (!private_folder_.empty()) std::filesystem::remove_all(private_folder_, ignored);
}

absl::Status LocalAgent::CheckAlive() {
  const std::optional<std::string> ending = agent_->Wait(absl::ZeroDuration());
  return ending ? absl::AbortedError("the local agent " + *ending) : absl::OkStatus();
}

}  // namespace ridgeline
