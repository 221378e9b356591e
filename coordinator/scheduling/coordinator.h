#pragma once

#include <set>
#include <string>
#include <vector>

#include "coordinator/scheduling/lease_scheduler.h"
#include "coordinator/scheduling/sweep_scheduler.h"
#include "storage/store.h"

namespace ridgeline {

// Everything that the coordinator decides, without a network or a thread. The protos describe each
// call. One thread at a time may make those that change anything; the const ones are thread-safe.
class Coordinator {
 public:
  // `clock` and `store` must outlive it.
  Coordinator(const Clock& clock, storage::Store& store, SchedulingOptions options)
      : store_(store), options_(std::move(options)), clock_(clock) {}

  // Takes over from whatever last ran sweeps in the database. Only for the holder of its lock.
  absl::Status TakeOver();

  // Runs `calls` in one transaction, in which each can still fail alone. None of their answers may
  // be given unless this succeeds.
  absl::Status Together(const std::function<absl::Status()>& calls);

  // Call it each second. Returns the agents that have work queued.
  absl::StatusOr<std::set<std::string>> Tick();
  // The same agents, if a call since the last look may have brought work for idle ones.
  absl::StatusOr<std::set<std::string>> AgentsToWake();

  absl::Status Register(const v1::RegisterRequest& request);
  absl::StatusOr<v1::AcquireLeaseResponse> Acquire(const v1::AcquireLeaseRequest& request);
  // Looks again for a call that has been kept waiting, and so may be out of date: it ends no lease.
  absl::StatusOr<v1::AcquireLeaseResponse> LookAgain(const v1::AcquireLeaseRequest& request);
  absl::Status Renew(const v1::RenewLeaseRequest& request);
  absl::Status Report(const v1::ReportResultRequest& request);
  absl::Status Release(const v1::ReleaseLeaseRequest& request);
  absl::Status SignOff(const v1::SignOffRequest& request);

  absl::StatusOr<v1::GetPromptsResponse> Prompts(const v1::GetPromptsRequest& request) const;

  absl::Status StorePrompts(const v1::StorePromptsRequest& request);
  absl::StatusOr<v1::Plan> PlanOf(const v1::SubmitSweepRequest& request) const;
  // `plan` is the request's file.
  absl::StatusOr<v1::SweepStatus> Submit(const v1::SubmitSweepRequest& request,
                                         const v1::Plan& plan);
  absl::StatusOr<v1::SweepStatus> Cancel(const v1::CancelSweepRequest& request);
  absl::StatusOr<v1::SweepStatus> Resume(const v1::ResumeSweepRequest& request);
  absl::Status Delete(const v1::DeleteSweepRequest& request);

  // Takes a sweep's id or name.
  absl::StatusOr<v1::SweepStatus> Status(const std::string& sweep) const;
  enum class Which { kAll, kUnfinished };
  absl::StatusOr<std::vector<v1::SweepStatus>> Statuses(Which which) const;
  absl::StatusOr<v1::ListAgentsResponse> Agents(const v1::ListAgentsRequest& request = {}) const;
  // True only once readers of the database see its registration.
  bool HasConnectedDevice() const;

  storage::Store& store() const { return store_; }

 private:
  template <typename Change>
  absl::StatusOr<v1::SweepStatus> ChangeSweep(const Change& change);

  storage::Store& store_;
  SchedulingOptions options_;
  AwakeClock clock_;
  Fleet fleet_{clock_, options_.embedded};
  LeaseScheduler leases_{clock_, options_};
  SweepScheduler sweeps_{clock_, fleet_, options_};
  bool may_have_new_work_ = false;
};

}  // namespace ridgeline
