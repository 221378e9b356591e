#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "common/system/clock.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/text/small_file.h"
#include "common/text/text.h"
#include "coordinator/commands/commands.h"
#include "coordinator/commands/prompts_upload.h"
#include "coordinator/commands/sweep_session.h"
#include "coordinator/present/result_table.h"
#include "coordinator/present/status_table.h"
#include "coordinator/sweep/sweep_file.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

absl::Status PrintOutcome(Connection& connection, const v1::SweepStatus& status, absl::Time start,
                          Format format) {
  RETURN_IF_ERROR(PrintResults(connection.Results(), QueryOf(FilterOf(status)), format).status());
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
  LocalAgent::Options agent{.engines_file = run.engines};
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::path(sweep_file).parent_path();
  if (std::filesystem::is_directory(folder, ignored)) agent.model_dir = folder;
  ASSIGN_OR_RETURN(const auto session, SweepSession::Open(endpoint, agent));
  ASSIGN_OR_RETURN(const auto connection, session->Connect());

  const absl::Time start = SystemClock().Now();
  ASSIGN_OR_RETURN(v1::SweepStatus status, queue(*connection));
  session->ClearProgress();
  if (run.detach) {
    PrintStatuses({&status, 1}, format);
    return absl::OkStatus();
  }
  std::cerr << LeftOutText(status);  // And again at the end, where it is not scrolled away.
  ASSIGN_OR_RETURN(status, session->Follow(*connection, status));
  session->ClearProgress();
  RETURN_IF_ERROR(PrintOutcome(*connection, status, start, format));
  return session->OutcomeOf(status);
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
