#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "common/clock.h"
#include "common/interrupt.h"
#include "common/log.h"
#include "common/progress_line.h"
#include "common/random_id.h"
#include "common/status.h"
#include "common/text.h"
#include "coordinator/cli/local_agent.h"
#include "coordinator/cli/result_table.h"
#include "coordinator/cli/status_table.h"
#include "coordinator/sweep/sweep_file.h"
#include "coordinator/sweep/text_file.h"

namespace ridgeline {
namespace {

void PrintCases(const v1::Plan& plan, Format format) {
  const auto writer = RowWriter::Create(format,
                                        {"model", "weights", "phase", "precision", "kernels",
                                         "threads", "sequence_length", "batch_size", "new_tokens"},
                                        std::cout);
  for (const v1::Case& c : plan.cases()) {
    const v1::Setup& setup = c.setup();
    writer->Write(
        {setup.model().name(), setup.model().weights(), c.work().phase(), setup.precision(),
         setup.kernels(), setup.threads() > 0 ? Cell(int64_t{setup.threads()}) : Cell("all"),
         c.work().sequence_length(), c.work().batch_size(), CountOrNull(c.work().new_tokens())});
  }
  writer->Finish();
  std::cerr << Counted(plan.cases_size(), "case") << " for each device. Nothing was run.\n";
}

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

// Returns the sweep's last status. It is cancelled if the user interrupts or `local` loses its
// agent.
absl::StatusOr<v1::SweepStatus> Follow(Connection& connection, v1::SweepStatus status,
                                       LocalAgent* local, std::stop_token interrupted) {
  const int64_t id = status.sweep_id();
  ProgressLine line;
  absl::Status agent;
  const absl::Status watched = connection.WatchSweep(id, interrupted, [&](const auto& latest) {
    status = latest;
    if (!status.has_finished_at()) line.Show(status.progress(), ProgressText(status));
    if (local != nullptr) agent = local->CheckAlive();
    return agent.ok();
  });
  if (status.has_finished_at()) return status;
  if (!watched.ok()) {
    return WithContext(watched,
                       absl::StrCat("lost sight of sweep ", id, ", which is still stored"));
  }
  return connection.CancelSweep(
      std::to_string(id), agent.ok() ? "the sweep was interrupted" : std::string(agent.message()));
}

absl::Status Verdict(const v1::SweepStatus& status, bool interrupted) {
  const int64_t failures = CasesWith(status, "failed") + CasesWith(status, "timeout");
  if (interrupted) return absl::CancelledError("Interrupted. The finished cases are stored.");
  if (status.state() != "finished") return absl::AbortedError(status.reason());
  if (failures > 0) {
    return absl::AbortedError(
        absl::StrCat(failures, " of ", Counted(status.total(), "case"), " failed"));
  }
  return CasesWith(status, "ok") > 0 ? absl::OkStatus() : absl::AbortedError("no case could run");
}

absl::Status PrintOutcome(Connection& connection, const v1::SweepStatus& status, Format format) {
  v1::ResultFilter filter;
  filter.add_sweeps(std::to_string(status.sweep_id()));
  RETURN_IF_ERROR(PrintResults(connection, filter, {}, format).status());
  if (status.total() == 0) return absl::OkStatus();
  const absl::Duration took = ParseUtc(status.finished_at()) - ParseUtc(status.submitted_at());
  std::cerr << "\n"
            << OutcomeText(status) << " in " << HumanDuration(absl::ToDoubleSeconds(took))
            << ". For the reasons: coordinator explain --sweep " << status.sweep_id() << "\n"
            << LeftOutText(status);
  return absl::OkStatus();
}

}  // namespace

absl::Status Submit(const Endpoint& endpoint, const SubmitOptions& options, Format format) {
  v1::SubmitSweepRequest request;
  request.set_file_name(ValidUtf8(options.file));
  request.set_idempotency_key(RandomId());
  ASSIGN_OR_RETURN(*request.mutable_file_text(), ReadSweepText(options.file));
  ASSIGN_OR_RETURN(const v1::Plan plan, ParseSweep(request.file_text(), request.file_name()));
  if (options.dry_run) {
    PrintCases(plan, format);
    return absl::OkStatus();
  }
  if (options.detach && endpoint.server.empty()) {
    return absl::InvalidArgumentError(
        "--detach needs a coordinator that keeps running; start `coordinator serve` and add "
        "--server");
  }

  SetLogThreshold(Severity::kWarning);
  const std::stop_token interrupted = CatchInterrupts();
  std::unique_ptr<LocalAgent> local;
  std::unique_ptr<Connection> connection;
  if (endpoint.server.empty()) {
    const std::filesystem::path folder = std::filesystem::absolute(options.file).parent_path();
    ASSIGN_OR_RETURN(local, LocalAgent::Start(endpoint.database, folder, interrupted));
    connection = Connection::To(local->server());
  } else {
    ASSIGN_OR_RETURN(connection, Connection::Open(endpoint));
  }

  ASSIGN_OR_RETURN(v1::SweepStatus status, connection->SubmitSweep(request));
  if (options.detach) {
    PrintStatuses({&status, 1}, format);
    return absl::OkStatus();
  }
  std::cerr << LeftOutText(status);  // And again at the end, where it is not scrolled away.
  ASSIGN_OR_RETURN(status, Follow(*connection, status, local.get(), interrupted));
  RETURN_IF_ERROR(PrintOutcome(*connection, status, format));
  return Verdict(status, interrupted.stop_requested());
}

}  // namespace ridgeline
