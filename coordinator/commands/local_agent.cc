#include "coordinator/commands/local_agent.h"

#include <absl/strings/str_format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "common/system/checksum.h"
#include "common/system/clock.h"
#include "common/system/durable_file.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"

namespace ridgeline {
namespace {

std::vector<std::filesystem::path> UnsentResults(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::vector<std::filesystem::path> files(
      std::filesystem::directory_iterator(folder / "spool", ignored), {});
  std::erase_if(files,
                [](const std::filesystem::path& file) { return file.extension() != ".result"; });
  return files;
}

// Takes over what this user's earlier commands, which must have ended, left for this database.
void AdoptLeftovers(const std::filesystem::path& folder) {
  const std::string name = folder.filename();
  std::error_code error;
  int64_t count = 0;
  for (const std::filesystem::path& other : std::vector<std::filesystem::path>(
           std::filesystem::directory_iterator(folder.parent_path(), error), {})) {
    struct stat status = {};
    if (other == folder ||
        !other.filename().string().starts_with(name.substr(0, name.rfind('-') + 1)) ||
        lstat(other.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        status.st_uid != geteuid())
      continue;
    std::filesystem::create_directory(folder / "spool", error);
    for (const std::filesystem::path& file : UnsentResults(other))
      std::filesystem::rename(file, folder / "spool" / absl::StrFormat("%012d.result", ++count),
                              error);
    if (UnsentResults(other).empty()) std::filesystem::remove_all(other, error);
  }
}

absl::StatusOr<std::filesystem::path> MakePrivateFolder(const std::string& database) {
  std::error_code ignored;
  const std::string tag =
      Sha256(std::filesystem::weakly_canonical(database, ignored).string()).substr(0, 8);
  // A socket's path holds at most 107 bytes, and gRPC reads it as a URI.
  const auto suits = [](const std::string& parent) {
    return parent.starts_with('/') && parent.size() < 70 &&
           parent.find_first_of("%?# ") == std::string::npos;
  };
  for (const std::string& parent : {Env("TMPDIR").value_or(""), std::string("/tmp")}) {
    std::string path = absl::StrCat(parent, "/ridgeline-", tag, "-XXXXXX");
    if (suits(parent) && mkdtemp(path.data()) != nullptr) return path;
  }
  return absl::FailedPreconditionError(
      "cannot make a folder in /tmp; set TMPDIR to a writable one");
}

}  // namespace

absl::StatusOr<std::unique_ptr<LocalAgent>> LocalAgent::Start(const std::string& database,
                                                              const Options& options,
                                                              std::stop_token stop) {
  if (access((ProgramDirectory() / "agent").c_str(), X_OK) != 0) {
    return absl::FailedPreconditionError(
        "no agent is installed in " + ProgramDirectory().string() +
        "; install a package that has one, or give --server HOST:PORT");
  }
  std::unique_ptr<LocalAgent> local(new LocalAgent);
  ASSIGN_OR_RETURN(local->private_folder_, MakePrivateFolder(database));
  const std::string address = "unix:" + (local->private_folder_ / "socket").string();
  ASSIGN_OR_RETURN(
      local->server_,
      Server::Start({.database = database, .listen = address, .scheduling = {.embedded = true}}));
  AdoptLeftovers(local->private_folder_);  // The server holds the database's lock.
  const std::filesystem::path found = local->private_folder_ / "engines.yaml";
  if (!options.found_engines.empty()) RETURN_IF_ERROR(WriteDurably(found, options.found_engines));
  ASSIGN_OR_RETURN(
      local->agent_,
      Subprocess::Start(
          {.arguments = {ProgramDirectory() / "agent", "run", "--embedded", "--parent",
                         std::to_string(getpid()), "--server", address, "--state-dir",
                         local->private_folder_, "--model-dir", options.model_dir, "--model-dir",
                         ".", "--engines", options.engines_file, "--found-engines",
                         options.found_engines.empty() ? "" : found},
           .errors = STDERR_FILENO,
           .environment = options.environment}));
  RETURN_IF_ERROR(local->AwaitReady(stop));
  return local;
}

absl::Status LocalAgent::AwaitReady(std::stop_token stop) {
  // A leftover that the agent cannot read stays where it is, and the agent's log names it.
  absl::Duration give_up = absl::InfiniteDuration();
  while (!server_->HasConnectedDevice() ||
         (!UnsentResults(private_folder_).empty() && SystemClock().Monotonic() < give_up)) {
    RETURN_IF_ERROR(CheckAlive());
    if (const std::string trouble = server_->Trouble(); !trouble.empty())
      return absl::UnavailableError(trouble);
    if (server_->HasConnectedDevice())
      give_up = std::min(give_up, SystemClock().Monotonic() + absl::Seconds(30));
    if (!SystemClock().Sleep(absl::Milliseconds(10), stop))
      return absl::CancelledError("Interrupted.");
  }
  return absl::OkStatus();
}

LocalAgent::~LocalAgent() {
  if (agent_) {
    agent_->Signal(SIGTERM);
    agent_->Wait(absl::Seconds(10));
    agent_.reset();
  }
  server_.reset();
  if (private_folder_.empty()) return;
  if (const size_t unsent = UnsentResults(private_folder_).size(); unsent > 0) {
    std::cerr << Wrapped(absl::StrCat(
        "Not stored yet, and kept in ", Printable(private_folder_.string()), ": ",
        Counted(static_cast<int64_t>(unsent), "result"),
        ". Once the database can be written, `coordinator resume` stores that and runs the rest."));
    return;
  }
  std::error_code ignored;
  std::filesystem::remove_all(private_folder_, ignored);
}

absl::Status LocalAgent::CheckAlive() {
  const std::optional<std::string> ending = agent_->Wait(absl::ZeroDuration());
  if (ending == absl::StrCat("exited with status ", kExitBadInput))
    return absl::InvalidArgumentError("the local agent did not start, for the reason above");
  return ending ? absl::AbortedError("the local agent " + *ending) : absl::OkStatus();
}

}  // namespace ridgeline
