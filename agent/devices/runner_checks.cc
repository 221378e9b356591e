#include "agent/devices/runner_checks.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include <functional>

#include "common/rpc/protocol_version.h"
#include "common/system/durable_file.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "platform/machine/host.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

constexpr int kCheckTries = 3;

// The answer stands until a driver changes, so one death, perhaps by a stray kill, must not decide.
absl::Status AskNewRunner(const RunnerCommand& runner, absl::Duration timeout,
                          const std::function<absl::Status(RunnerProcess&)>& ask) {
  absl::Status status;
  for (int tries = 0; tries < kCheckTries; ++tries) {
    ASSIGN_OR_RETURN(const auto process, RunnerProcess::Start(runner));
    status = ask(*process);
    if (!absl::IsAborted(status)) break;
  }
  if (!absl::IsDeadlineExceeded(status)) return status;
  return absl::DeadlineExceededError("its check hung for " +
                                     HumanDuration(absl::ToDoubleSeconds(timeout)));
}

}  // namespace

std::vector<fs::path> RunnerFolders() {
  std::vector<fs::path> folders;
  for (const std::string_view folder :
       absl::StrSplit(Env("RIDGELINE_RUNNER_PATH").value_or(""), ':', absl::SkipEmpty())) {
    folders.push_back(fs::absolute(ExpandHome(std::string(folder))));
  }
  folders.push_back(ProgramDirectory());
  for (const char* inner : {"cuda", "rocm"}) folders.push_back(ProgramDirectory() / inner);
  return folders;
}

std::vector<fs::path> FindPrograms(const std::vector<fs::path>& folders, const char* prefix) {
  std::vector<fs::path> runners;
  for (const fs::path& folder : folders) {
    for (const std::string& path : SystemFiles().List(folder, prefix)) {
      std::error_code ignored;
      if (fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0) {
        runners.emplace_back(path);
      }
    }
  }
  return runners;
}

absl::StatusOr<std::vector<Backend>> DescribeRunner(const RunnerCommand& runner,
                                                    absl::Duration timeout) {
  absl::StatusOr<protocol::Described> described;
  RETURN_IF_ERROR(AskNewRunner(runner, timeout, [&](RunnerProcess& process) {
    described = process.AskFor<protocol::Described>(protocol::Describe{}, timeout, {});
    return described.status();
  }));
  RETURN_IF_ERROR(CheckProtocol("runner", described->own_version, "agent"));
  return described->backends;
}

absl::Status CheckDevice(const RunnerCommand& runner, const Setup& setup, absl::Duration timeout,
                         const fs::path& marker, const SystemFiles& files) {
  const std::string boot = BootId(files);
  if (const auto earlier = SystemFiles().Text(marker); earlier && *earlier != boot) {
    return absl::AbortedError(absl::StrCat(
        "the machine went down during its last check; to try it again, delete ", marker.string()));
  }
  // With nowhere to keep the marker, the check still runs.
  WriteDurably(marker, boot).IgnoreError();
  absl::Status status = AskNewRunner(runner, timeout, [&](RunnerProcess& process) {
    return process.Ask(protocol::Check{setup}, timeout, {}).status();
  });
  RemoveDurably(marker);
  return status;
}

}  // namespace ridgeline
