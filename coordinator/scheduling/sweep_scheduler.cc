#include "coordinator/scheduling/sweep_scheduler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/log.h"
#include "common/status.h"
#include "common/text.h"
#include "coordinator/scheduling/jobs.h"
#include "coordinator/sweep/sweep_file.h"

namespace ridgeline {
namespace {

using storage::Database;

constexpr double kDefaultWaitSeconds = 30;
constexpr absl::Duration kForgetAbsentAfter = absl::Hours(7 * 24);

}  // namespace

absl::Status SweepScheduler::TryStart(Database& db, const storage::SweepRecord& sweep,
                                      const v1::Plan& plan, const Devices& connected) {
  const v1::DeviceSelector& selector = plan.devices();
  const Devices selected = SelectDevices(selector, connected);
  const int64_t wanted = selector.has_min_count() ? selector.min_count() : 1;
  if (std::ssize(selected) >= wanted) {
    QueueJobs(db, sweep.id, plan, GroupIntoTargets(selector, selected));
    // An embedded sweep was never meant for other machines.
    const absl::Time absent_since =
        embedded_ ? absl::InfiniteFuture() : clock_.Now() - kForgetAbsentAfter;
    for (const std::string& note :
         DescribeLeftOut(selector, storage::KnownDevices(db), connected, absent_since)) {
      storage::AddLeftOut(db, sweep.id, note);
    }
    storage::StartSweep(db, sweep.id, FormatUtc(clock_.Now()));
    LogInfo("sweep ", sweep.id, " (", sweep.name, ") runs on ",
            Counted(std::ssize(selected), "device"));
    return absl::OkStatus();
  }

  const std::string shortfall =
      absl::StrCat(Counted(wanted, "usable device"), " that match, and has ", selected.size());
  const bool asked_to_wait = selector.has_min_count() || selector.has_wait_seconds();
  const absl::Duration patience =
      absl::Seconds(selector.has_wait_seconds() ? selector.wait_seconds() : kDefaultWaitSeconds);
  if (embedded_ || (!asked_to_wait && !connected.empty()) ||
      clock_.Now() - ParseUtc(sweep.submitted_at) >= patience) {
    return absl::FailedPreconditionError(
        absl::StrCat("the sweep needs ", shortfall, ". ", DescribeDevices(connected)));
  }
  storage::SetWaitingReason(db, sweep.id, "it needs " + shortfall);
  return absl::OkStatus();
}

absl::StatusOr<v1::SweepStatus> SweepScheduler::Submit(const v1::SubmitSweepRequest& request) {
  ASSIGN_OR_RETURN(const v1::Plan plan, ParseSweep(request.file_text(), request.file_name()));
  const std::string key =
      request.idempotency_key().empty() ? RandomId() : request.idempotency_key();
  const Devices connected = fleet_.ConnectedDevices();
  return store_.Write([&](Database& db) -> absl::StatusOr<v1::SweepStatus> {
    if (const auto earlier = storage::FindSweepByKey(db, key)) {
      if (storage::GetSweepFile(db, *earlier).text == request.file_text()) {
        return StatusOf(db, *earlier);
      }
      return absl::InvalidArgumentError("that idempotency key came with another file before");
    }
    storage::SweepRecord sweep{.name = plan.name(),
                               .embedded = embedded_,
                               .method = plan.method(),
                               .submitted_at = FormatUtc(clock_.Now())};
    sweep.id = storage::InsertSweep(db, sweep, {request.file_name(), request.file_text()}, key);
    RETURN_IF_ERROR(TryStart(db, sweep, plan, connected));
    return StatusOf(db, sweep.id);
  });
}

absl::Status SweepScheduler::StartWaitingSweeps() {
  if (embedded_) return absl::OkStatus();
  const Devices connected = fleet_.ConnectedDevices();
  return store_.Write([&](Database& db) {
    for (const storage::SweepRecord& sweep : storage::SweepsInState(db, storage::kWaiting)) {
      const storage::SweepFile file = storage::GetSweepFile(db, sweep.id);
      const absl::StatusOr<v1::Plan> plan = ParseSweep(file.text, file.name);
      const absl::Status status = plan.ok() ? TryStart(db, sweep, *plan, connected) : plan.status();
      if (status.ok()) continue;
      storage::EndSweep(db, sweep.id, storage::kFailed, std::string(status.message()),
                        FormatUtc(clock_.Now()));
    }
    return absl::OkStatus();
  });
}

void SweepScheduler::CancelUnfinished(Database& db, const storage::SweepRecord& sweep,
                                      const std::string& reason) {
  if (!sweep.finished_at.empty()) return;
  for (const storage::LeaseRecord& lease : storage::LiveLeases(db)) {
    if (lease.sweep_id == sweep.id) storage::EndLease(db, lease.id, storage::kAttemptCancelled);
  }
  for (const storage::Job& job : storage::UnfinishedJobs(db, sweep.id)) {
    RecordEnding(db, job, "cancelled", reason, clock_.Now());
  }
  storage::EndSweep(db, sweep.id, storage::kCancelled, reason, FormatUtc(clock_.Now()));
}

absl::StatusOr<v1::SweepStatus> SweepScheduler::Cancel(const std::string& reference,
                                                       const std::string& reason) {
  return store_.Write([&](Database& db) -> absl::StatusOr<v1::SweepStatus> {
    ASSIGN_OR_RETURN(const int64_t id, storage::ResolveSweep(db, reference));
    CancelUnfinished(db, storage::GetSweep(db, id),
                     reason.empty() ? "the sweep was cancelled" : reason);
    return StatusOf(db, id);
  });
}

absl::Status SweepScheduler::CancelAbandonedSweeps() {
  return store_.Write([&](Database& db) {
    for (const storage::SweepRecord& sweep : storage::SweepsInState(db, storage::kRunning)) {
      if (sweep.embedded) CancelUnfinished(db, sweep, "the command that ran the sweep was killed");
    }
    return absl::OkStatus();
  });
}

v1::SweepStatus SweepScheduler::StatusOf(Database& db, int64_t id) const {
  const storage::SweepRecord sweep = storage::GetSweep(db, id);
  const storage::Tally tally = storage::TallyJobs(db, id);
  v1::SweepStatus status;
  status.set_sweep_id(id);
  status.set_name(sweep.name);
  status.set_state(sweep.state);
  status.set_reason(sweep.reason);
  status.set_submitted_at(sweep.submitted_at);
  if (!sweep.finished_at.empty()) status.set_finished_at(sweep.finished_at);
  for (const std::string& note : storage::LeftOut(db, id)) status.add_left_out(note);
  status.set_total(tally.total);
  status.set_running(std::ssize(tally.running_expected_seconds));
  status.mutable_finished()->insert(tally.finished.begin(), tally.finished.end());

  double done = tally.finished_expected_seconds;
  for (const storage::LeaseRecord& lease : storage::LiveLeases(db)) {
    if (lease.sweep_id != id) continue;
    const v1::RenewLeaseRequest renewal = leases_.LatestRenewal(lease.id);
    if (!renewal.activity().empty()) status.add_activities(lease.agent + ": " + renewal.activity());
    for (const auto& [token, progress] : renewal.progress()) {
      const auto running = tally.running_expected_seconds.find(token);
      if (running == tally.running_expected_seconds.end() || !(progress > 0)) continue;
      done += running->second * std::min(progress, 1.0);
    }
  }
  if (tally.expected_seconds > 0) status.set_progress(std::min(done / tally.expected_seconds, 1.0));
  if (sweep.state == storage::kRunning) {
    // The pace so far, drawn toward the first guess while little is done, because downloading and
    // loading come first and say nothing about the rest.
    const double prior = tally.expected_seconds / 10;
    const double elapsed = absl::ToDoubleSeconds(clock_.Now() - ParseUtc(sweep.started_at));
    const double pace = (std::max(elapsed, 0.0) + prior) / (done + prior);
    if (done > 0) status.set_seconds_left(pace * std::max(tally.expected_seconds - done, 0.0));
  }
  return status;
}

absl::StatusOr<v1::SweepStatus> SweepScheduler::Status(const std::string& reference) const {
  return store_.Read([&](Database& db) -> absl::StatusOr<v1::SweepStatus> {
    ASSIGN_OR_RETURN(const int64_t id, storage::ResolveSweep(db, reference));
    return StatusOf(db, id);
  });
}

absl::StatusOr<std::vector<v1::SweepStatus>> SweepScheduler::AllStatuses() const {
  return store_.Read([&](Database& db) -> absl::StatusOr<std::vector<v1::SweepStatus>> {
    std::vector<v1::SweepStatus> statuses;
    for (const storage::SweepRecord& sweep : storage::AllSweeps(db)) {
      statuses.push_back(StatusOf(db, sweep.id));
    }
    return statuses;
  });
}

}  // namespace ridgeline
