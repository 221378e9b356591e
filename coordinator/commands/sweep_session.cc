#include "coordinator/commands/sweep_session.h"

#include <absl/strings/str_cat.h>

#include "common/system/log.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/present/status_table.h"
#include "platform/process/signals.h"

namespace ridgeline {

static std::string ProgressText(const v1::SweepStatus& status) {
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

absl::StatusOr<std::unique_ptr<SweepSession>> SweepSession::Open(const Endpoint& endpoint,
                                                                 const LocalAgent::Options& agent) {
  if (!agent.engines_file.empty() && !endpoint.server.empty()) {
    return absl::InvalidArgumentError(
        "a fleet's engines are declared on its machines; give --engines to `agent run` there");
  }
  SetLogThreshold(Severity::kWarning);
  std::unique_ptr<SweepSession> session(new SweepSession(endpoint));
  session->interrupted_ = CatchInterrupts();
  if (!endpoint.server.empty()) return session;
  IgnoreBrokenPipes();  // The sweep would end with this command, and stay "running".
  if (agent.shows_start) session->ShowProgress(std::nullopt, "looking at this machine's devices");
  ASSIGN_OR_RETURN(session->local_,
                   LocalAgent::Start(endpoint.database, agent, session->interrupted_));
  return session;
}

absl::StatusOr<std::unique_ptr<Connection>> SweepSession::Connect(Connection::Use use) {
  std::unique_ptr<Connection> connection;
  if (local_) {
    connection = Connection::To(local_->server());
  } else {
    ASSIGN_OR_RETURN(connection, Connection::Open(endpoint_));
    connection->RideOutRestarts(interrupted_, [this] {
      ShowProgress(std::nullopt, "waiting for the coordinator to return");
    });
  }
  if (use == Connection::Use::kSnapshot) connection->HoldSnapshot();
  return connection;
}

absl::StatusOr<v1::SweepStatus> SweepSession::Follow(Connection& connection, v1::SweepStatus status,
                                                     const Watcher& watcher) {
  const int64_t id = status.sweep_id();
  // After an older backup is restored, another sweep can have the id.
  const auto is_ours = [submitted_at = status.submitted_at()](const v1::SweepStatus& latest) {
    return latest.submitted_at() == submitted_at;
  };
  std::string reason;
  const absl::Status watched = connection.WatchSweep(id, interrupted_, [&](const auto& latest) {
    if (!is_ours(latest)) return false;
    status = latest;
    if (status.has_finished_at()) return true;
    if (!watcher) ShowProgress(status);
    if (watcher) reason = watcher(status);
    if (const absl::Status agent = local_ ? local_->CheckAlive() : absl::OkStatus(); !agent.ok())
      reason = agent.message();
    return reason.empty();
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
  return connection.CancelSweep(std::to_string(id),
                                reason.empty() ? "the sweep was interrupted" : reason);
}

absl::StatusOr<v1::SweepStatus> SweepSession::Run(v1::SubmitSweepRequest request,
                                                  const Watcher& watcher) {
  request.set_idempotency_key(RandomId());
  ASSIGN_OR_RETURN(const auto connection, Connect());
  ASSIGN_OR_RETURN(const v1::SweepStatus status, connection->SubmitSweep(request));
  return Follow(*connection, status, watcher);
}

void SweepSession::ShowProgress(std::optional<double> fraction, const std::string& text) {
  const std::scoped_lock lock(line_mutex_);
  line_.Show(fraction, text);
}

void SweepSession::ShowProgress(const v1::SweepStatus& status) {
  ShowProgress(status.progress(), ProgressText(status));
}

void SweepSession::ClearProgress() {
  const std::scoped_lock lock(line_mutex_);
  line_.Clear();
}

absl::Status SweepSession::OutcomeOf(const v1::SweepStatus& status) const {
  const int64_t failures = CasesWith(status, "failed") + CasesWith(status, "timeout");
  if (is_interrupted()) return absl::CancelledError("Interrupted. The finished cases are stored.");
  if (status.state() != "finished") return absl::AbortedError(status.reason());
  if (failures > 0) {
    return absl::AbortedError(
        absl::StrCat(failures, " of ", Counted(status.total(), "case"), " failed"));
  }
  return CasesWith(status, "ok") > 0 ? absl::OkStatus() : absl::AbortedError("no case could run");
}

v1::ResultFilter FilterOf(const v1::SweepStatus& status) {
  v1::ResultFilter filter;
  filter.add_sweeps(std::to_string(status.sweep_id()));
  return filter;
}

}  // namespace ridgeline
