#pragma once

#include <map>
#include <mutex>
#include <string>

#include "coordinator/scheduling/awake_clock.h"
#include "coordinator/scheduling/options.h"
#include "ridgeline/v1/agent.pb.h"
#include "storage/leases.h"
#include "storage/queue.h"

namespace ridgeline {

// Lends queued jobs to agents, one live attempt per job, and takes their results. The queue is in
// the database; only deadlines and progress are in memory. Whatever takes a Database wants a write
// transaction, and is safe to repeat. Thread-safe.
class LeaseScheduler {
 public:
  // Both must outlive the scheduler.
  LeaseScheduler(const AwakeClock& clock, const SchedulingOptions& options)
      : clock_(clock), options_(options) {}

  // Ends the leases that the agent holds on the request's devices and no longer knows of.
  void EndForgotten(storage::Database& db, const v1::AcquireLeaseRequest& request);

  // Grants a lease if there is work and the agent holds none on those devices. Never waits.
  v1::AcquireLeaseResponse Offer(storage::Database& db, const v1::AcquireLeaseRequest& request);

  // Starts the lease's time again. FailedPrecondition: it is over. PermissionDenied, here and
  // below: it is another agent's.
  absl::Status Renew(storage::Database& db, const v1::RenewLeaseRequest& request);

  // NotFound: the token was never issued. FailedPrecondition: the attempt has ended otherwise.
  absl::Status Report(storage::Database& db, const v1::ReportResultRequest& request);

  // Queues the lease's unfinished jobs again.
  absl::Status Release(storage::Database& db, const v1::ReleaseLeaseRequest& request);

  // Ends the leases whose time is up. One from before a restart first gets its whole time.
  void ExpireOverdue(storage::Database& db);

  // What the holder of a live lease last said of its progress.
  v1::RenewLeaseRequest LatestRenewal(const std::string& lease_id) const;

 private:
  struct Liveness {
    absl::Duration deadline;
    v1::RenewLeaseRequest renewal;
  };

  v1::Lease Grant(storage::Database& db, const v1::AcquireLeaseRequest& request,
                  const storage::Offer& offer);
  v1::Lease Describe(storage::Database& db, const storage::LeaseRecord& record);
  // An embedded coordinator cannot hear the agents of a server that is down.
  bool Oversees(const storage::LeaseRecord& lease) const {
    return lease.embedded || !options_.embedded;
  }
  void Extend(const std::string& lease_id);
  void Forget(const std::string& lease_id);
  void Expire(storage::Database& db, const storage::LeaseRecord& lease);
  // Returns whether the job is to be tried again.
  bool NoteCrash(storage::Database& db, const storage::AttemptRecord& attempt,
                 const std::string& error);

  const AwakeClock& clock_;
  const SchedulingOptions& options_;
  mutable std::mutex mutex_;
  std::map<std::string, Liveness> leases_;
  absl::Duration next_adoption_;
};

}  // namespace ridgeline
