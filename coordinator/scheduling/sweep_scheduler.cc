#include "coordinator/scheduling/sweep_scheduler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/key_values.h"
#include "common/text/text.h"
#include "coordinator/scheduling/jobs.h"
#include "coordinator/sweep/sweep_file.h"
#include "measure/columns.h"
#include "storage/crashes.h"
#include "storage/leases.h"
#include "storage/prompts.h"
#include "storage/results.h"

namespace ridgeline {
namespace {

using storage::Database;

constexpr double kDefaultWaitSeconds = 30;
constexpr absl::Duration kForgetAbsentAfter = absl::Hours(7 * 24);
constexpr int64_t kMaxJobs = 1'000'000;

// Empty if the request has none.
template <typename Request>
absl::StatusOr<std::string> DeadlineOf(const Request& request, absl::Time now) {
  if (!request.has_deadline_seconds()) return "";
  if (!(request.deadline_seconds() > 0 && request.deadline_seconds() < 1e9)) {
    return absl::InvalidArgumentError("a deadline must be above zero and within 30 years");
  }
  return FormatUtc(now + absl::Seconds(request.deadline_seconds()));
}

absl::StatusOr<std::string> TagsOf(const v1::SubmitSweepRequest& request) {
  std::string text = KeyValueText({request.tags().begin(), request.tags().end()});
  if (text.size() > 4000 || request.tags().contains(""))
    return absl::InvalidArgumentError("each tag needs a key, and all may take 4 kB; shorten them");
  return text;
}

absl::StatusOr<v1::Plan> StoredPlan(Database& db, int64_t id) {
  const storage::SweepFile file = storage::GetSweepFile(db, id);
  return SweepScheduler::PlanOf(db, file);
}

}  // namespace

absl::StatusOr<v1::Plan> SweepScheduler::PlanOf(Database& db, const storage::SweepFile& file) {
  return ParseSweep(
      file.text, file.name, [&](const std::string& path) -> absl::StatusOr<std::string> {
        if (auto label = storage::FindPromptsLabel(db, file.idempotency_key, path)) return *label;
        return absl::NotFoundError(path + " was not sent along; use `coordinator submit`");
      });
}

absl::Status SweepScheduler::TryStart(Database& db, const storage::SweepRecord& sweep,
                                      const v1::Plan& plan) {
  const v1::DeviceSelector& selector = plan.devices();
  const Devices connected = fleet_.ConnectedDevices();
  const Devices selected = SelectDevices(plan, connected);
  const absl::Status engines = CheckEngines(plan, connected);
  const int64_t wanted = selector.has_min_count() ? selector.min_count() : 1;
  if (std::ssize(selected) >= wanted && engines.ok()) {
    const std::vector<Devices> targets = GroupIntoTargets(plan, selected);
    if (std::ssize(targets) * plan.cases_size() > kMaxJobs) {
      return absl::FailedPreconditionError(absl::StrCat(
          Counted(plan.cases_size(), "case"), " on ", Counted(std::ssize(targets), "device"),
          " pass the limit of ", kMaxJobs, " rows for a sweep; split it, or use `each: class`"));
    }
    QueueJobs(db, sweep.id, plan, targets);
    // An embedded sweep was never meant for other machines.
    const absl::Time absent_since =
        options_.embedded ? absl::InfiniteFuture() : clock_.Now() - kForgetAbsentAfter;
    for (const std::string& note :
         DescribeLeftOut(plan, storage::KnownDevices(db), connected, absent_since)) {
      storage::AddLeftOut(db, sweep.id, note);
    }
    storage::StartSweep(db, sweep.id, FormatUtc(clock_.Now()));
    LogInfo("sweep ", Field{col::kSweepId, sweep.id}, " (", Field{col::kSweepName, sweep.name},
            ") runs on ", Counted(std::ssize(selected), "device"));
    return absl::OkStatus();
  }

  const std::string shortfall =
      absl::StrCat(Counted(wanted, "usable device"), " that match, and has ", selected.size());
  const bool asked_to_wait = selector.has_min_count() || selector.has_wait_seconds();
  const absl::Duration patience =
      absl::Seconds(selector.has_wait_seconds() ? selector.wait_seconds() : kDefaultWaitSeconds);
  // No device could connect while the coordinator was down.
  const absl::Duration waited = std::min(clock_.Now() - ParseUtc(sweep.queued_at), clock_.Awake());
  if (options_.embedded || (!asked_to_wait && !connected.empty()) || waited >= patience) {
    if (!connected.empty()) RETURN_IF_ERROR(engines);
    return absl::FailedPreconditionError(
        absl::StrCat("the sweep needs ", shortfall, ". ", DescribeDevices(connected)));
  }
  storage::SetWaitingReason(
      db, sweep.id,
      std::ssize(selected) < wanted ? "it needs " + shortfall : std::string(engines.message()));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> SweepScheduler::Submit(Database& db, const v1::SubmitSweepRequest& request,
                                               const v1::Plan& plan) {
  const std::string key =
      request.idempotency_key().empty() ? options_.new_id() : request.idempotency_key();
  if (const auto earlier = storage::FindSweepByKey(db, key)) {
    if (storage::GetSweepFile(db, *earlier).text == request.file_text()) return *earlier;
    return absl::InvalidArgumentError("that idempotency key came with another file before");
  }
  const std::string now = FormatUtc(clock_.Now());
  storage::SweepRecord sweep{.name = plan.name(),
                             .embedded = options_.embedded,
                             .method = plan.method(),
                             .submitted_at = now,
                             .queued_at = now,
                             .each_class = plan.devices().each_class()};
  ASSIGN_OR_RETURN(sweep.tags, TagsOf(request));
  ASSIGN_OR_RETURN(sweep.deadline_at, DeadlineOf(request, clock_.Now()));
  sweep.id = storage::InsertSweep(db, sweep, {request.file_name(), request.file_text(), key});
  RETURN_IF_ERROR(TryStart(db, sweep, plan));
  return sweep.id;
}

void SweepScheduler::StartWaiting(Database& db) {
  if (options_.embedded) return;
  for (const storage::SweepRecord& sweep : storage::SweepsInState(db, storage::kWaiting)) {
    const absl::StatusOr<v1::Plan> plan = StoredPlan(db, sweep.id);
    const absl::Status status = plan.ok() ? TryStart(db, sweep, *plan) : plan.status();
    if (status.ok()) continue;
    storage::EndSweep(db, sweep.id, storage::kFailed, std::string(status.message()),
                      FormatUtc(clock_.Now()));
  }
}

void SweepScheduler::CancelUnfinished(Database& db, const storage::SweepRecord& sweep,
                                      const std::string& reason) {
  if (!sweep.finished_at.empty()) return;
  for (const storage::LeaseRecord& lease : storage::LiveLeases(db)) {
    if (lease.sweep_id == sweep.id) storage::EndLease(db, lease.id, storage::kAttemptCancelled);
  }
  for (const storage::Job& job : storage::UnfinishedJobs(db, sweep.id))
    RecordEnding(db, job, "cancelled", reason, clock_.Now());
  storage::EndSweep(db, sweep.id, storage::kCancelled, reason, FormatUtc(clock_.Now()));
  LogInfo("sweep ", Field{col::kSweepId, sweep.id}, " ended early: ", reason);
}

absl::StatusOr<int64_t> SweepScheduler::Cancel(Database& db,
                                               const v1::CancelSweepRequest& request) {
  ASSIGN_OR_RETURN(const int64_t id, storage::ResolveSweep(db, request.sweep()));
  // Every unfinished case gets a copy.
  const std::string reason = Shortened(request.reason(), 500);
  CancelUnfinished(db, storage::GetSweep(db, id),
                   reason.empty() ? "the sweep was cancelled" : reason);
  return id;
}

void SweepScheduler::CancelOverdue(Database& db) {
  for (const char* state : {storage::kWaiting, storage::kRunning}) {
    for (const storage::SweepRecord& sweep : storage::SweepsInState(db, state)) {
      if (sweep.deadline_at.empty() || clock_.Now() < ParseUtc(sweep.deadline_at)) continue;
      CancelUnfinished(db, sweep,
                       "the sweep's deadline passed; `coordinator resume` runs the rest");
    }
  }
}

void SweepScheduler::CancelAbandoned(Database& db) {
  for (const storage::SweepRecord& sweep : storage::SweepsInState(db, storage::kRunning)) {
    if (sweep.embedded) CancelUnfinished(db, sweep, "the command that ran the sweep was killed");
  }
}

void SweepScheduler::GiveUpOnAbsent(Database& db, const std::vector<storage::Demand>& demands) {
  std::map<std::pair<int64_t, int64_t>, bool> attended;
  for (const storage::Demand& demand : demands)
    attended[{demand.sweep_id, demand.target}] |= fleet_.IsDeviceConnected(demand.device_id);
  const auto before = std::exchange(absent_since_, {});
  for (const auto& [target, has_device] : attended) {
    if (has_device) continue;
    const absl::Duration since = before.contains(target) ? before.at(target) : clock_.Awake();
    if (clock_.Awake() - since < options_.absent_wait) {
      absent_since_[target] = since;
      continue;
    }
    const std::string error = absl::StrCat(
        "the device was away for ", HumanDuration(absl::ToDoubleSeconds(options_.absent_wait)),
        "; start its agent, and `coordinator resume` runs the case");
    for (const storage::Job& job : storage::QueuedJobsOfTarget(db, target.first, target.second))
      RecordEnding(db, job, "failed", error, clock_.Now());
    LogWarning(
        "sweep ", Field{col::kSweepId, target.first}, " gave up on ",
        Field{col::kDeviceId, storage::DevicesOfTarget(db, target.first, target.second).at(0)});
  }
}

absl::StatusOr<std::vector<storage::Job>> SweepScheduler::JobsToResume(Database& db,
                                                                       int64_t id) const {
  std::vector<storage::Job> jobs = storage::FinishedJobsNotOk(db, id);
  if (jobs.empty() || !options_.embedded) return jobs;
  std::erase_if(jobs, [&](const storage::Job& job) {
    return std::ranges::none_of(
        storage::DevicesOfTarget(db, id, job.target),
        [&](const std::string& device) { return fleet_.IsDeviceConnected(device); });
  });
  if (!jobs.empty()) return jobs;
  return absl::FailedPreconditionError(
      "the cases that are left are for other agents' devices; start `coordinator serve`, and add "
      "--server");
}

absl::StatusOr<int64_t> SweepScheduler::Resume(Database& db,
                                               const v1::ResumeSweepRequest& request) {
  ASSIGN_OR_RETURN(const int64_t id, storage::ResolveSweep(db, request.sweep()));
  storage::SweepRecord sweep = storage::GetSweep(db, id);
  if (sweep.state == storage::kImported) {
    return absl::FailedPreconditionError(
        absl::StrCat("sweep ", id, " was imported; resume it where it ran, and import it again"));
  }
  const bool ended = !sweep.finished_at.empty();
  if (!ended && options_.embedded) {
    return absl::FailedPreconditionError(absl::StrCat(
        "sweep ", id,
        " is a server's and has not ended; start `coordinator serve`, or cancel it first"));
  }
  sweep.embedded = options_.embedded;
  sweep.queued_at = FormatUtc(clock_.Now());
  if (ended || request.has_deadline_seconds()) {
    ASSIGN_OR_RETURN(sweep.deadline_at, DeadlineOf(request, clock_.Now()));
  }
  if (sweep.started_at.empty()) {
    ASSIGN_OR_RETURN(const v1::Plan plan, StoredPlan(db, id));
    storage::ReopenSweep(db, sweep);
    RETURN_IF_ERROR(TryStart(db, sweep, plan));
    return id;
  }
  ASSIGN_OR_RETURN(const std::vector<storage::Job> jobs, JobsToResume(db, id));
  if (ended && jobs.empty()) return id;
  for (const storage::Job& job : jobs) {
    storage::DeleteResultOfJob(db, job.id);
    storage::RequeueJob(db, job.id);
  }
  storage::ForgetCrashesInSweep(db, id);
  storage::RestartProgress(db, id);
  storage::ReopenSweep(db, sweep);
  storage::StartSweep(db, id, sweep.queued_at);
  LogInfo("sweep ", Field{col::kSweepId, id}, " resumes with ", Counted(std::ssize(jobs), "case"));
  return id;
}

absl::Status SweepScheduler::Delete(Database& db, int64_t id) {
  const std::optional<storage::SweepRecord> sweep = storage::FindSweep(db, id);
  if (!sweep) return absl::NotFoundError(absl::StrCat("there is no sweep ", id));
  if (sweep->finished_at.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("sweep ", id, " has not ended; `coordinator cancel ", id, "` ends it"));
  }
  storage::DeleteSweep(db, id);
  LogInfo("sweep ", Field{col::kSweepId, id}, " was deleted");
  return absl::OkStatus();
}

}  // namespace ridgeline
