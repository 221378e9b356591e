#include "coordinator/scheduling/lease_scheduler.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/log.h"
#include "coordinator/scheduling/jobs.h"
#include "storage/ceilings.h"
#include "storage/sweeps.h"

namespace ridgeline {
namespace {

using storage::Database;

bool IsPositive(double value) { return std::isfinite(value) && value > 0; }

bool IsUsable(const v1::Ceilings& ceilings) {
  const auto& levels = ceilings.levels();
  return IsPositive(ceilings.flops_per_second()) && IsPositive(ceilings.launch_seconds()) &&
         !levels.empty() && levels.rbegin()->capacity_bytes() == 0 &&
         std::ranges::all_of(levels, IsPositive, &v1::MemoryLevel::bytes_per_second);
}

absl::Status CheckResult(const v1::ReportResultRequest& request) {
  static const std::set<std::string> statuses = {"ok", "failed", "timeout", "skipped", "cancelled"};
  const v1::Result& result = request.result();
  if (request.idempotency_key().empty() || !statuses.contains(result.status())) {
    return absl::InvalidArgumentError("a result needs an idempotency key and a known status");
  }
  if (result.has_ceilings() && !IsUsable(result.ceilings())) {
    return absl::InvalidArgumentError("ceilings must be above zero, and end with main memory");
  }
  const bool all_positive =
      std::ranges::all_of(result.samples(), IsPositive, &v1::Sample::latency_s);
  if (!all_positive || (result.status() == "ok" && result.samples().empty())) {
    return absl::InvalidArgumentError("an ok result needs samples, and each must be above zero");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<storage::Job> LeaseScheduler::ChooseJobs(Database& db,
                                                     const storage::Job& first) const {
  // The devices of one class each get a share, however small the sweep.
  const int64_t sharers = std::ssize(storage::DevicesOfTarget(db, first.sweep_id, first.target));
  const int64_t share = (storage::CountJobsLike(db, first) + sharers - 1) / sharers;
  std::vector<storage::Job> jobs =
      storage::QueuedJobsLike(db, first, std::min(options_.max_cases, share));

  const double pace = storage::PaceOfJobsLike(db, first).value_or(1);
  size_t count = 0;
  // A case goes in if that brings the lease nearer to its intended length.
  for (double seconds = 0; count < jobs.size(); ++count) {
    const double next = pace * jobs[count].expected_seconds;
    if (count > 0 && seconds + next / 2 > absl::ToDoubleSeconds(options_.work)) break;
    seconds += next;
  }
  jobs.resize(count);
  return jobs;
}

v1::Lease LeaseScheduler::Grant(Database& db, const std::string& agent,
                                const storage::Offer& offer) {
  v1::Lease lease;
  lease.set_lease_id(options_.new_id());
  lease.set_sweep_id(offer.job.sweep_id);
  lease.set_device_id(offer.device_id);
  *lease.mutable_setup() = offer.job.setup;
  *lease.mutable_method() = storage::GetSweep(db, offer.job.sweep_id).method;
  lease.set_renew_seconds(absl::ToDoubleSeconds(options_.renew_every));
  if (const auto stored = storage::NewestCeilings(db, storage::GetDevice(db, offer.device_id),
                                                  lease.setup(), lease.sweep_id())) {
    *lease.mutable_ceilings() = stored->ceilings;
    lease.set_check_ceilings(!stored->used_in_sweep);
  }
  storage::InsertLease(db, {lease.lease_id(), lease.sweep_id(), agent, offer.device_id},
                       FormatUtc(clock_.Now()));
  for (const storage::Job& job : ChooseJobs(db, offer.job)) {
    v1::Attempt& attempt = *lease.add_attempts();
    attempt.set_token(options_.new_id());
    *attempt.mutable_work() = job.work;
    storage::StartAttempt(db, attempt.token(), job.id, lease.lease_id());
  }
  const std::scoped_lock lock(mutex_);
  leases_[lease.lease_id()].deadline = clock_.Monotonic() + options_.ttl;
  return lease;
}

absl::StatusOr<v1::AcquireLeaseResponse> LeaseScheduler::Acquire(
    const std::string& agent, const std::set<std::string>& device_ids) {
  const auto wanted = [&](const std::string& id) {
    return device_ids.empty() || device_ids.contains(id);
  };
  return store_.Write([&](Database& db) -> absl::StatusOr<v1::AcquireLeaseResponse> {
    // The agent has restarted, or never heard that the lease was granted.
    for (const storage::LeaseRecord& lost : storage::LiveLeasesOf(db, agent)) {
      if (wanted(lost.device_id)) Expire(db, lost);
    }
    v1::AcquireLeaseResponse response;
    if (const auto offer = storage::NextOffer(db, agent, options_.embedded, wanted)) {
      *response.mutable_lease() = Grant(db, agent, *offer);
    }
    response.set_work_pending(storage::HasUnfinishedJobs(db, agent, options_.embedded) ||
                              !storage::SweepsInState(db, storage::kWaiting).empty());
    return response;
  });
}

absl::Status LeaseScheduler::Renew(const v1::RenewLeaseRequest& request) {
  return store_.Read([&](Database& db) {
    const auto lease = storage::FindLiveLease(db, request.lease_id());
    if (!lease || lease->agent != request.agent().name()) {
      return absl::FailedPreconditionError("the lease has expired or its sweep was cancelled");
    }
    const std::scoped_lock lock(mutex_);
    leases_[lease->id] = {clock_.Monotonic() + options_.ttl, request};
    return absl::OkStatus();
  });
}

absl::Status LeaseScheduler::Report(const v1::ReportResultRequest& request) {
  if (absl::Status valid = CheckResult(request); !valid.ok()) return valid;
  return store_.Write([&](Database& db) {
    const auto attempt = storage::FindAttempt(db, request.attempt_token());
    if (!attempt) return absl::NotFoundError("no such attempt was issued");
    if (attempt->idempotency_key == request.idempotency_key()) return absl::OkStatus();
    if (attempt->state != storage::kAttemptRunning) {
      return absl::FailedPreconditionError("the attempt has already ended as " + attempt->state);
    }
    if (request.device().device_id() != attempt->device_id) {
      return absl::InvalidArgumentError("the attempt was for the device " + attempt->device_id);
    }
    storage::FinishAttempt(db, request.attempt_token(), request.idempotency_key());
    RecordResult(db, attempt->job, request.result(), {request.device(), request.host()},
                 clock_.Now());
    return absl::OkStatus();
  });
}

absl::Status LeaseScheduler::Release(const std::string& lease_id) {
  return store_.Write([&](Database& db) {
    storage::EndLease(db, lease_id, storage::kAttemptReleased);
    return absl::OkStatus();
  });
}

void LeaseScheduler::Expire(Database& db, const storage::LeaseRecord& lease) {
  LogWarning("agent ", lease.agent, " lost its lease on sweep ", lease.sweep_id);
  for (const storage::Job& job : storage::EndLease(db, lease.id, storage::kAttemptExpired)) {
    if (storage::CountAttempts(db, job.id, storage::kAttemptExpired) < options_.max_expiries)
      continue;
    RecordEnding(db, job, "failed",
                 absl::StrCat("the agent ", lease.agent, " stopped answering during this case, ",
                              options_.max_expiries, " times; see its log"),
                 clock_.Now());
  }
}

absl::Status LeaseScheduler::ExpireLeases() {
  return store_.Write([&](Database& db) {
    const std::scoped_lock lock(mutex_);
    const absl::Duration now = clock_.Monotonic();
    std::map<std::string, Liveness> live;
    for (const storage::LeaseRecord& lease : storage::LiveLeases(db)) {
      const Liveness& liveness =
          leases_.try_emplace(lease.id, Liveness{now + options_.ttl}).first->second;
      if (now < liveness.deadline) {
        live[lease.id] = liveness;
      } else {
        Expire(db, lease);
      }
    }
    leases_ = std::move(live);
    return absl::OkStatus();
  });
}

v1::RenewLeaseRequest LeaseScheduler::LatestRenewal(const std::string& lease_id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = leases_.find(lease_id);
  return found == leases_.end() ? v1::RenewLeaseRequest() : found->second.renewal;
}

}  // namespace ridgeline
