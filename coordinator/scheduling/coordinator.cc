#include "coordinator/scheduling/coordinator.h"

#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/prompts_file.h"
#include "coordinator/scheduling/overview.h"
#include "storage/leases.h"
#include "storage/prompts.h"

namespace ridgeline {
namespace {

using storage::Database;
using Names = std::set<std::string>;

Names AgentsOf(const std::vector<storage::Demand>& demands) {
  Names agents;
  for (const storage::Demand& demand : demands) agents.insert(demand.agent);
  return agents;
}

}  // namespace

absl::Status Coordinator::TakeOver() {
  return store_.Write([&](Database& db) {
    sweeps_.CancelAbandoned(db);
    if (!options_.embedded) fleet_.Restore(db);
    leases_.ExpireOverdue(db);
    return absl::OkStatus();
  });
}

absl::Status Coordinator::Together(const std::function<absl::Status()>& calls) {
  HeldLog log;
  absl::Status status = store_.Write([&](Database&) { return calls(); });
  if (!status.ok()) log.Retract(std::string(status.message()));
  fleet_.Settle(status.ok());
  return status;
}

absl::StatusOr<Names> Coordinator::Tick() {
  return store_.Write([&](Database& db) -> absl::StatusOr<Names> {
    clock_.Tick();
    leases_.ExpireOverdue(db);
    sweeps_.CancelOverdue(db);
    sweeps_.StartWaiting(db);
    const std::vector<storage::Demand> demands = storage::AllDemands(db, options_.embedded);
    sweeps_.GiveUpOnAbsent(db, demands);
    return AgentsOf(demands);
  });
}

absl::StatusOr<Names> Coordinator::AgentsToWake() {
  if (!std::exchange(may_have_new_work_, false)) return Names();
  return store_.Write([&](Database& db) -> absl::StatusOr<Names> {
    return AgentsOf(storage::AllDemands(db, options_.embedded));
  });
}

absl::Status Coordinator::Register(const v1::RegisterRequest& request) {
  return store_.Write([&](Database& db) { return fleet_.Register(db, request); });
}

absl::StatusOr<v1::AcquireLeaseResponse> Coordinator::Acquire(
    const v1::AcquireLeaseRequest& request) {
  return store_.Write([&](Database& db) -> absl::StatusOr<v1::AcquireLeaseResponse> {
    RETURN_IF_ERROR(fleet_.Touch(db, request.agent()));
    leases_.EndForgotten(db, request);
    return leases_.Offer(db, request);
  });
}

absl::StatusOr<v1::AcquireLeaseResponse> Coordinator::LookAgain(
    const v1::AcquireLeaseRequest& request) {
  RETURN_IF_ERROR(fleet_.Check(request.agent()));
  return store_.Write([&](Database& db) -> absl::StatusOr<v1::AcquireLeaseResponse> {
    return leases_.Offer(db, request);
  });
}

absl::Status Coordinator::Renew(const v1::RenewLeaseRequest& request) {
  return store_.Write([&](Database& db) {
    // A lease can outlive its agent's registration, over a long restart of the coordinator.
    fleet_.Touch(db, request.agent()).IgnoreError();
    return leases_.Renew(db, request);
  });
}

absl::Status Coordinator::Report(const v1::ReportResultRequest& request) {
  return store_.Write([&](Database& db) { return leases_.Report(db, request); });
}

absl::Status Coordinator::Release(const v1::ReleaseLeaseRequest& request) {
  return store_.Write([&](Database& db) { return leases_.Release(db, request); });
}

absl::Status Coordinator::SignOff(const v1::SignOffRequest& request) {
  return store_.Write([&](Database& db) {
    fleet_.SignOff(db, request.agent());
    return absl::OkStatus();
  });
}

template <typename Change>
absl::StatusOr<v1::SweepStatus> Coordinator::ChangeSweep(const Change& change) {
  may_have_new_work_ = true;
  return store_.Write([&](Database& db) -> absl::StatusOr<v1::SweepStatus> {
    ASSIGN_OR_RETURN(const int64_t id, change(db));
    return StatusOfSweep(db, id, leases_, clock_.Now());
  });
}

absl::StatusOr<v1::SweepStatus> Coordinator::Submit(const v1::SubmitSweepRequest& request,
                                                    const v1::Plan& plan) {
  return ChangeSweep([&](Database& db) { return sweeps_.Submit(db, request, plan); });
}

absl::StatusOr<v1::SweepStatus> Coordinator::Cancel(const v1::CancelSweepRequest& request) {
  return ChangeSweep([&](Database& db) { return sweeps_.Cancel(db, request); });
}

absl::StatusOr<v1::SweepStatus> Coordinator::Resume(const v1::ResumeSweepRequest& request) {
  return ChangeSweep([&](Database& db) { return sweeps_.Resume(db, request); });
}

absl::Status Coordinator::StorePrompts(const v1::StorePromptsRequest& request) {
  if (request.idempotency_key().empty() || request.part() < 0 ||
      request.part() >= kMostPromptsParts || request.text().size() > kPromptsPartBytes ||
      request.label().size() > 300)
    return absl::InvalidArgumentError(
        "a part of a file of prompts needs a key, and must keep the limits");
  return store_.Write([&](Database& db) {
    storage::StorePrompts(db, request, FormatUtc(clock_.Now()),
                          FormatUtc(clock_.Now() - absl::Hours(1)));
    return absl::OkStatus();
  });
}

absl::StatusOr<v1::Plan> Coordinator::PlanOf(const v1::SubmitSweepRequest& request) const {
  return store_.Read([&](Database& db) {
    return SweepScheduler::PlanOf(
        db, {request.file_name(), request.file_text(), request.idempotency_key()});
  });
}

absl::StatusOr<v1::GetPromptsResponse> Coordinator::Prompts(
    const v1::GetPromptsRequest& request) const {
  return store_.Read([&](Database& db) -> absl::StatusOr<v1::GetPromptsResponse> {
    const auto lease = storage::FindLiveLease(db, request.lease_id());
    if (!lease || lease->agent != request.agent().name())
      return absl::FailedPreconditionError("this agent holds no such lease");
    v1::GetPromptsResponse response;
    response.set_text(storage::PromptsPart(db, lease->sweep_id, request.prompts(), request.part()));
    return response;
  });
}

absl::Status Coordinator::Delete(const v1::DeleteSweepRequest& request) {
  return store_.Write([&](Database& db) { return SweepScheduler::Delete(db, request.sweep_id()); });
}

absl::StatusOr<v1::SweepStatus> Coordinator::Status(const std::string& sweep) const {
  return store_.Read([&](Database& db) -> absl::StatusOr<v1::SweepStatus> {
    ASSIGN_OR_RETURN(const int64_t id, storage::ResolveSweep(db, sweep));
    return StatusOfSweep(db, id, leases_, clock_.Now());
  });
}

absl::StatusOr<std::vector<v1::SweepStatus>> Coordinator::Statuses(Which which) const {
  return store_.Read([&](Database& db) -> absl::StatusOr<std::vector<v1::SweepStatus>> {
    std::vector<v1::SweepStatus> statuses;
    for (const storage::SweepRecord& sweep : storage::AllSweeps(db)) {
      if (which == Which::kAll || sweep.finished_at.empty())
        statuses.push_back(StatusOfSweep(db, sweep.id, leases_, clock_.Now()));
    }
    return statuses;
  });
}

bool Coordinator::HasConnectedDevice() const {
  // An empty write waits for the one that is under way.
  return !fleet_.ConnectedDevices().empty() &&
         store_.Write([](Database&) { return absl::OkStatus(); }).ok();
}

absl::StatusOr<v1::ListAgentsResponse> Coordinator::Agents(
    const v1::ListAgentsRequest& request) const {
  return store_.Read([&](Database& db) -> absl::StatusOr<v1::ListAgentsResponse> {
    return ListAgentsAt(db, request, clock_.Now());
  });
}

}  // namespace ridgeline
