#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "common/cli/progress_line.h"
#include "common/system/clock.h"
#include "common/system/log.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/text/small_file.h"
#include "common/text/text.h"
#include "coordinator/commands/commands.h"
#include "coordinator/commands/local_agent.h"
#include "coordinator/commands/prompts_upload.h"
#include "coordinator/present/result_table.h"
#include "coordinator/present/status_table.h"
#include "coordinator/sweep/sweep_file.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

std::string ProgressText(const v1::SweepStatus& status) {
  if (status.state() == "waiting") return "waiting: " + status.reason();
  std::string text = absl::StrCat(FinishedCases(status), "/", status.total(), " cases");
  if (status.has_seconds_left()) {
    absl::StrAppend(&text, ", ", HumanDuration(status.seconds_left()), " left");
  }
  if (!status.activities().empty()) absl::StrAppend(&text, "  ", status.activities(0));
  if (status.activities_size() > 1) {
    absl::StrAppend(&text, " (and ", status.activities_size() - 1, " more)");
  }
  return text;
}

// Returns the sweep's last status. An interrupt, or the loss of `local`'s agent, cancels it.
absl::StatusOr<v1::SweepStatus> Follow(Connection& connection, v1::SweepStatus status,
                                       LocalAgent* local, ProgressLine& line,
                                       std::stop_token interrupted) {
  const int64_t id = status.sweep_id();
  // After an older backup is restored, another sweep can have the id.
  const auto is_ours = [submitted_at = status.submitted_at()](const v1::SweepStatus& latest) {
    return latest.submitted_at() == submitted_at;
  };
  absl::Status agent;
  const absl::Status watched = connection.WatchSweep(id, interrupted, [&](const auto& latest) {
    if (!is_ours(latest)) return false;
    status = latest;
    if (!status.has_finished_at()) line.Show(status.progress(), ProgressText(status));
    if (local != nullptr) agent = local->CheckAlive();
    return agent.ok();
  });
  if (status.has_finished_at()) return status;
  if (!watched.ok() && !absl::IsNotFound(watched)) {
    return WithContext(watched,
                       absl::StrCat("lost sight of sweep ", id, ", which is still stored"));
  }
  const absl::StatusOr<v1::GetStatusResponse> now = connection.GetStatus(std::to_string(id));
  if (absl::IsNotFound(now.status()) || (now.ok() && !is_ours(now->sweeps(0)))) {
    return absl::AbortedError(
        absl::StrCat("sweep ", id,
                     " is gone from the coordinator, which may have been given an older backup; "
                     "submit it again"));
  }
  RETURN_IF_ERROR(now.status());
  return connection.CancelSweep(
      std::to_string(id), agent.ok() ? "the sweep was interrupted" : std::string(agent.message()));
}

absl::Status ExitStatusOf(const v1::SweepStatus& status, bool interrupted) {
  const int64_t failures = CasesWith(status, "failed") + CasesWith(status, "timeout");
  if (interrupted) return absl::CancelledError("Interrupted. The finished cases are stored.");
  if (status.state() != "finished") return absl::AbortedError(status.reason());
  if (failures > 0) {
    return absl::AbortedError(
        absl::StrCat(failures, " of ", Counted(status.total(), "case"), " failed"));
  }
  return CasesWith(status, "ok") > 0 ? absl::OkStatus() : absl::AbortedError("no case could run");
}

absl::Status PrintOutcome(Connection& connection, const v1::SweepStatus& status, absl::Time start,
                          Format format) {
  v1::ResultFilter filter;
  filter.add_sweeps(std::to_string(status.sweep_id()));
  RETURN_IF_ERROR(PrintResults(connection.Results(), QueryOf(filter), format).status());
  if (status.total() == 0) return absl::OkStatus();
  const absl::Duration took = SystemClock().Now() - start;
  std::cerr << "\n"
            << OutcomeText(status) << " in " << HumanDuration(absl::ToDoubleSeconds(took))
            << (CasesWith(status, "ok") > 0
                    ? absl::StrCat(". For the reasons: coordinator explain --sweep ",
                                   status.sweep_id())
                    : ".")
            << "\n"
            << LeftOutText(status);
  return absl::OkStatus();
}

// Has `queue` put a sweep's cases in the queue, and sees them through. An embedded agent looks for
// models beside `sweep_file`.
absl::Status RunSweep(const Endpoint& endpoint, const FollowOptions& run,
                      const std::string& sweep_file, Format format,
                      const std::function<absl::StatusOr<v1::SweepStatus>(Connection&)>& queue) {
  if (run.detach && endpoint.server.empty()) {
    return absl::InvalidArgumentError(
        "--detach needs a coordinator that keeps running; start `coordinator serve` and add "
        "--server");
  }
  if (!run.engines.empty() && !endpoint.server.empty()) {
    return absl::InvalidArgumentError(
        "a fleet's engines are declared on its machines; give --engines to `agent run` there");
  }
  SetLogThreshold(Severity::kWarning);
  const std::stop_token interrupted = CatchInterrupts();
  std::unique_ptr<LocalAgent> local;
  std::unique_ptr<Connection> connection;
  ProgressLine line;
  if (endpoint.server.empty()) {
    IgnoreBrokenPipes();  // The sweep would end with this command, and stay "running".
    std::error_code ignored;
    const std::filesystem::path folder = std::filesystem::path(sweep_file).parent_path();
    ASSIGN_OR_RETURN(
        local, LocalAgent::Start(endpoint.database,
                                 std::filesystem::is_directory(folder, ignored) ? folder : ".",
                                 run.engines, interrupted));
    connection = Connection::To(local->server());
  } else {
    ASSIGN_OR_RETURN(connection, Connection::Open(endpoint));
    connection->RideOutRestarts(
        interrupted, [&] { line.Show(std::nullopt, "waiting for the coordinator to return"); });
  }

  const absl::Time start = SystemClock().Now();
  ASSIGN_OR_RETURN(v1::SweepStatus status, queue(*connection));
  line.Clear();
  if (run.detach) {
    PrintStatuses({&status, 1}, format);
    return absl::OkStatus();
  }
  std::cerr << LeftOutText(status);  // And again at the end, where it is not scrolled away.
  ASSIGN_OR_RETURN(status, Follow(*connection, status, local.get(), line, interrupted));
  line.Clear();
  RETURN_IF_ERROR(PrintOutcome(*connection, status, start, format));
  return ExitStatusOf(status, interrupted.stop_requested());
}

}  // namespace

absl::Status Submit(const Endpoint& endpoint, const SubmitOptions& options,
                    const FollowOptions& run, Format format) {
  v1::SubmitSweepRequest request;
  request.set_file_name(ValidUtf8(options.file));
  request.set_idempotency_key(RandomId());
  request.mutable_tags()->insert(options.tags.begin(), options.tags.end());
  if (run.deadline) request.set_deadline_seconds(absl::ToDoubleSeconds(*run.deadline));
  ASSIGN_OR_RETURN(*request.mutable_file_text(), ReadSmallFile(options.file, "a sweep file"));
  PromptsUpload prompts(std::filesystem::path(options.file).parent_path());
  ASSIGN_OR_RETURN(const v1::Plan plan, ParseSweep(request.file_text(), request.file_name(),
                                                   std::bind_front(&PromptsUpload::Add, &prompts)));
  for (const std::string& warning : plan.warnings())
    std::cerr << Wrapped(Printable("warning: " + warning));
  if (options.dry_run) {
    PrintDryRun(endpoint, plan, options.file, format);
    return absl::OkStatus();
  }
  const std::string file = std::filesystem::absolute(options.file);
  // So that `resume` finds the same model folders from anywhere.
  if (endpoint.server.empty() && options.file != "-") request.set_file_name(ValidUtf8(file));
  return RunSweep(endpoint, run, file, format,
                  [&](Connection& connection) -> absl::StatusOr<v1::SweepStatus> {
                    RETURN_IF_ERROR(prompts.Send(connection, request.idempotency_key()));
                    return connection.SubmitSweep(request);
                  });
}

absl::Status Resume(const Endpoint& endpoint, const std::string& sweep, const FollowOptions& run,
                    Format format) {
  if (sweep.empty()) return absl::InvalidArgumentError("name the sweep to resume");
  CatchInterrupts();
  v1::SweepStatus before;
  {
    ASSIGN_OR_RETURN(const auto connection, Connection::Open(endpoint));
    ASSIGN_OR_RETURN(const v1::GetStatusResponse response, connection->GetStatus(sweep));
    before = response.sweeps(0);
  }
  if (before.total() > 0 && CasesWith(before, "ok") == before.total())
    std::cerr << "Every case has a good result already.\n";
  v1::ResumeSweepRequest request;
  request.set_sweep(std::to_string(before.sweep_id()));
  if (run.deadline) request.set_deadline_seconds(absl::ToDoubleSeconds(*run.deadline));
  return RunSweep(endpoint, run, before.file_name(), format,
                  [&](Connection& connection) { return connection.ResumeSweep(request); });
}

}  // namespace ridgeline
