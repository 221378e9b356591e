#include "coordinator/scheduling/lease_scheduler.h"

#include <algorithm>

#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "coordinator/analysis/result_check.h"
#include "coordinator/scheduling/jobs.h"
#include "coordinator/scheduling/lease_choice.h"
#include "measure/columns.h"
#include "measure/keys.h"
#include "storage/ceilings.h"
#include "storage/crashes.h"
#include "storage/results.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

using storage::Database;

// A small fleet renews each second, which keeps its progress fresh. A large one renews less often.
constexpr double kRenewalsPerSecond = 200;
// A failed transaction can leave a lease live that memory has dropped.
constexpr absl::Duration kAdoptEvery = absl::Seconds(10);

bool AsksFor(const v1::AcquireLeaseRequest& request, const std::string& device_id) {
  return request.device_ids().empty() || std::ranges::count(request.device_ids(), device_id) > 0;
}

bool Answers(const storage::LeaseRecord& lease, const v1::AcquireLeaseRequest& request) {
  return !lease.idempotency_key.empty() && lease.idempotency_key == request.idempotency_key();
}

bool NeedCheck(const storage::StoredCeilings& stored, absl::Time now) {
  constexpr absl::Duration kTrustedFor = absl::Minutes(15);
  return !stored.used_in_sweep &&
         std::ranges::none_of(stored.ceilings.samples(), [&](const v1::ProbeSample& sample) {
           return absl::AbsDuration(now - absl::FromUnixNanos(sample.unix_ns())) < kTrustedFor;
         });
}

void AddCeilingsOfEachPrecision(Database& db, const storage::PlacedDevice& device, int64_t sweep_id,
                                absl::Time now, v1::Side& side) {
  v1::Setup setup = side.setup();
  for (const std::string_view precision : kPrecisionNames) {
    setup.set_precision(precision);
    auto stored = storage::NewestCeilings(db, device, setup, sweep_id);
    if (!stored) continue;
    if (NeedCheck(*stored, now)) side.set_check_ceilings(true);
    (*side.mutable_ceilings_by_precision())[precision] = std::move(stored->ceilings);
  }
}

absl::Status CheckHolder(const storage::LeaseRecord& lease, const std::string& agent) {
  return lease.agent == agent ? absl::OkStatus()
                              : absl::PermissionDeniedError("the lease is another agent's");
}

std::vector<v1::Side> RunningSides(Database& db, const storage::LeaseRecord& lease,
                                   absl::Time now) {
  std::vector<v1::Side> sides;
  std::map<std::string, size_t> places;
  for (const auto& [token, job_id] : storage::RunningAttempts(db, lease.id)) {
    storage::Job job = storage::GetJob(db, job_id);
    const auto [place, is_new] = places.emplace(job.setup.SerializeAsString(), sides.size());
    if (is_new) *sides.emplace_back().mutable_setup() = std::move(job.setup);
    v1::Attempt& attempt = *sides[place->second].add_attempts();
    attempt.set_token(token);
    *attempt.mutable_work() = std::move(job.work);
  }
  const auto device = storage::GetDevice(db, lease.device_id);
  for (v1::Side& side : sides) {
    if (side.setup().precision().empty()) {
      AddCeilingsOfEachPrecision(db, device, lease.sweep_id, now, side);
    } else if (auto stored = storage::NewestCeilings(db, device, side.setup(), lease.sweep_id)) {
      side.set_check_ceilings(NeedCheck(*stored, now));
      *side.mutable_ceilings() = std::move(stored->ceilings);
    }
  }
  return sides;
}

}  // namespace

v1::Lease LeaseScheduler::Describe(Database& db, const storage::LeaseRecord& record) {
  v1::Lease lease;
  lease.set_lease_id(record.id);
  lease.set_sweep_id(record.sweep_id);
  lease.set_device_id(record.device_id);
  *lease.mutable_method() = storage::GetSweep(db, record.sweep_id).method;
  for (v1::Side& side : RunningSides(db, record, clock_.Now()))
    *lease.add_sides() = std::move(side);
  Extend(record.id);
  const std::scoped_lock lock(mutex_);
  lease.set_renew_seconds(std::min(std::max(leases_.size() / kRenewalsPerSecond, 1.0),
                                   absl::ToDoubleSeconds(options_.lease_ttl) / 3));
  return lease;
}

v1::Lease LeaseScheduler::Grant(Database& db, const v1::AcquireLeaseRequest& request,
                                const storage::Offer& offer) {
  const storage::LeaseRecord lease{options_.new_id(), offer.job.sweep_id, request.agent().name(),
                                   offer.device_id, request.idempotency_key()};
  storage::InsertLease(db, lease, FormatUtc(clock_.Now()));
  for (const storage::Job& job : ChooseJobs(db, offer, options_))
    storage::StartAttempt(db, options_.new_id(), job.id, lease.id);
  return Describe(db, lease);
}

void LeaseScheduler::EndForgotten(Database& db, const v1::AcquireLeaseRequest& request) {
  for (const storage::LeaseRecord& lease : storage::LiveLeasesOf(db, request.agent().name())) {
    if (Oversees(lease) && AsksFor(request, lease.device_id) && !Answers(lease, request))
      Expire(db, lease);
  }
}

v1::AcquireLeaseResponse LeaseScheduler::Offer(Database& db,
                                               const v1::AcquireLeaseRequest& request) {
  const std::string& agent = request.agent().name();
  v1::AcquireLeaseResponse response;
  response.set_work_pending(true);
  for (const storage::LeaseRecord& lease : storage::LiveLeasesOf(db, agent)) {
    if (!Oversees(lease) || !AsksFor(request, lease.device_id)) continue;
    if (Answers(lease, request)) *response.mutable_lease() = Describe(db, lease);
    return response;
  }
  const std::string now = FormatUtc(clock_.Now());
  const auto may_work = [&](const std::string& id) {
    return AsksFor(request, id) && !storage::CrashesOf(db, id).RestsAt(now);
  };
  if (const auto offer = storage::NextOffer(db, agent, options_.embedded, may_work)) {
    *response.mutable_lease() = Grant(db, request, *offer);
  } else {
    response.set_work_pending(storage::HasUnfinishedJobs(db, agent, options_.embedded) ||
                              !storage::SweepsInState(db, storage::kWaiting).empty());
  }
  return response;
}

void LeaseScheduler::Extend(const std::string& lease_id) {
  const std::scoped_lock lock(mutex_);
  leases_[lease_id].deadline = clock_.Awake() + options_.lease_ttl;
}

void LeaseScheduler::Forget(const std::string& lease_id) {
  const std::scoped_lock lock(mutex_);
  leases_.erase(lease_id);
}

absl::Status LeaseScheduler::Renew(Database& db, const v1::RenewLeaseRequest& request) {
  const auto lease = storage::FindLiveLease(db, request.lease_id());
  if (!lease)
    return absl::FailedPreconditionError("the lease has expired or its sweep was cancelled");
  RETURN_IF_ERROR(CheckHolder(*lease, request.agent().name()));
  if (request.ByteSizeLong() > 64 << 10)
    return absl::InvalidArgumentError("a renewal may take 64 kB");
  const std::scoped_lock lock(mutex_);
  leases_[lease->id] = {clock_.Awake() + options_.lease_ttl, request};
  return absl::OkStatus();
}

bool LeaseScheduler::NoteCrash(Database& db, const storage::AttemptRecord& attempt,
                               const std::string& error) {
  storage::Crashes crashes = storage::CrashesOf(db, attempt.lease.device_id);
  // A rest that has not helped makes further tries a waste of the night.
  const bool hopeless =
      !crashes.rest_from.empty() && crashes.leases >= options_.crashes_before_rest;
  crashes.last_error = error;
  if (std::exchange(crashes.last_lease_id, attempt.lease.id) != attempt.lease.id &&
      ++crashes.leases % options_.crashes_before_rest == 0) {
    crashes.rest_from = FormatUtc(clock_.Now());
    crashes.rest_until = FormatUtc(clock_.Now() + options_.rest);
    LogWarning(Field{col::kDeviceId, crashes.device_id}, " rests until ", crashes.rest_until,
               " after ", crashes.leases, " crashes: ", error);
  }
  storage::SaveCrashes(db, crashes);
  return storage::CountLostAttempt(db, attempt.job_id) < options_.max_lost_attempts && !hopeless;
}

absl::Status LeaseScheduler::Report(Database& db, const v1::ReportResultRequest& request) {
  RETURN_IF_ERROR(CheckResult(request));
  const auto attempt = storage::FindAttempt(db, request.attempt_token());
  if (!attempt) return absl::NotFoundError("no such attempt was issued");
  RETURN_IF_ERROR(CheckHolder(attempt->lease, request.host().agent()));
  if (attempt->idempotency_key == request.idempotency_key()) return absl::OkStatus();
  // An embedded sweep is cancelled as its command ends. What that could not store comes later.
  const bool is_rescued = attempt->lease.embedded && request.result().status() == "ok" &&
                          storage::WasCancelled(db, attempt->job_id);
  if (attempt->state != storage::kAttemptRunning && !is_rescued) {
    return absl::FailedPreconditionError("the attempt has already ended as " + attempt->state);
  }
  if (request.device().device_id() != attempt->lease.device_id) {
    return absl::InvalidArgumentError("the attempt was for the device " + attempt->lease.device_id);
  }
  const storage::Job job = storage::GetJob(db, attempt->job_id);
  const bool checks_health = job.setup.workload() == kHealthWorkload;
  if (request.result().status() == "ok" && request.result().has_health() != checks_health)
    return absl::InvalidArgumentError("the result is of another workload");
  if (!checks_health &&
      (request.result().status() == "ok" || !request.result().operators().empty()) &&
      request.result().precision().empty() &&
      std::ranges::count(request.result().flags(), kPrecisionUnknownFlag) == 0 &&
      job.setup.precision().empty())
    return absl::InvalidArgumentError("the result must say which precision the file holds");
  if (is_rescued) {
    storage::EndAttempt(db, request.attempt_token(), storage::kAttemptFinished,
                        request.idempotency_key());
    RecordLateResult(db, job, request.result(), {request.device(), request.host()}, clock_.Now());
    return absl::OkStatus();
  }
  Extend(attempt->lease.id);
  const v1::Result& result = request.result();
  // A crash may be the doing of a setting, which must not cost the device its work.
  const bool crashed =
      result.crashed() && result.status() == "failed" && job.setup.settings().empty();
  storage::EndAttempt(db, request.attempt_token(),
                      crashed ? storage::kAttemptCrashed : storage::kAttemptFinished,
                      request.idempotency_key());
  if (crashed && NoteCrash(db, *attempt, result.error())) return absl::OkStatus();
  if (result.status() == "ok") storage::ForgetCrashes(db, attempt->lease.device_id);
  RecordResult(db, job, result, {request.device(), request.host()}, clock_.Now());
  return absl::OkStatus();
}

absl::Status LeaseScheduler::Release(Database& db, const v1::ReleaseLeaseRequest& request) {
  const auto lease = storage::FindLiveLease(db, request.lease_id());
  if (!lease) return absl::OkStatus();
  RETURN_IF_ERROR(CheckHolder(*lease, request.agent().name()));
  storage::EndLease(db, lease->id, storage::kAttemptReleased);
  Forget(lease->id);
  return absl::OkStatus();
}

void LeaseScheduler::Expire(Database& db, const storage::LeaseRecord& lease) {
  const std::vector<int64_t> jobs = storage::EndLease(db, lease.id, storage::kAttemptExpired);
  Forget(lease.id);
  if (jobs.empty()) return;
  LogWarning("agent ", Field{col::kAgent, lease.agent}, " lost its lease on ",
             Counted(std::ssize(jobs), "case"), " of sweep ", Field{col::kSweepId, lease.sweep_id});
  for (const int64_t job : jobs) {
    if (storage::CountLostAttempt(db, job) < options_.max_lost_attempts) continue;
    RecordEnding(db, storage::GetJob(db, job), "failed",
                 absl::StrCat("the agent ", lease.agent, " stopped answering during the last of ",
                              options_.max_lost_attempts, " tries; see its log"),
                 clock_.Now(), lease.device_id);
  }
}

void LeaseScheduler::ExpireOverdue(Database& db) {
  const absl::Duration now = clock_.Awake();
  std::vector<std::string> overdue;
  {
    const std::scoped_lock lock(mutex_);
    if (now >= next_adoption_) {
      for (const storage::LeaseRecord& lease : storage::LiveLeases(db))
        if (Oversees(lease)) leases_.try_emplace(lease.id, Liveness{now + options_.lease_ttl});
      next_adoption_ = now + kAdoptEvery;
    }
    for (const auto& [id, liveness] : leases_) {
      if (liveness.deadline <= now) overdue.push_back(id);
    }
  }
  for (const std::string& id : overdue) {
    if (const auto lease = storage::FindLiveLease(db, id)) Expire(db, *lease);
    Forget(id);
  }
}

v1::RenewLeaseRequest LeaseScheduler::LatestRenewal(const std::string& lease_id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = leases_.find(lease_id);
  return found == leases_.end() ? v1::RenewLeaseRequest() : found->second.renewal;
}

}  // namespace ridgeline
