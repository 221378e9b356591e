#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "common/clock.h"
#include "common/random_id.h"
#include "ridgeline/v1/agent.pb.h"
#include "storage/queue.h"
#include "storage/store.h"

namespace ridgeline {

struct LeaseOptions {
  // Lend embedded sweeps only, instead of all the others.
  bool embedded = false;
  absl::Duration ttl = absl::Seconds(30);
  absl::Duration renew_every = absl::Seconds(1);
  // How much work one lease holds, unless a single case takes longer.
  absl::Duration work = absl::Minutes(1);
  int64_t max_cases = 64;
  // A job fails when this many of its leases have expired, in case it is what kills its agents.
  int64_t max_expiries = 3;
  std::function<std::string()> new_id = RandomId;
};

// Lends queued jobs to agents, one live attempt per job, and takes their results. The queue is in
// the store; only deadlines and progress are in memory. Thread-safe.
class LeaseScheduler {
 public:
  // `clock` and `store` must outlive the scheduler.
  LeaseScheduler(const Clock& clock, storage::Store& store, LeaseOptions options)
      : clock_(clock), store_(store), options_(std::move(options)) {}

  // Ends any lease that the agent holds on these devices, or on any if there are none, and grants
  // another if there is work. Never waits.
  absl::StatusOr<v1::AcquireLeaseResponse> Acquire(const std::string& agent,
                                                   const std::set<std::string>& device_ids = {});

  // Extends the lease to `ttl` from now. FailedPrecondition: it is over, or is another agent's.
  absl::Status Renew(const v1::RenewLeaseRequest& request);

  // Returns once the result is stored. Safe to repeat with the same key.
  // NotFound: the token was never issued. FailedPrecondition: the attempt has ended otherwise.
  absl::Status Report(const v1::ReportResultRequest& request);

  // Queues the lease's unfinished jobs again. Safe to repeat.
  absl::Status Release(const std::string& lease_id);

  // Ends the leases whose time is up. One from before a restart gets a whole `ttl` from the first
  // call. Call it about once a second.
  absl::Status ExpireLeases();

  // What the holder of a live lease last said of its progress.
  v1::RenewLeaseRequest LatestRenewal(const std::string& lease_id) const;

 private:
  struct Liveness {
    absl::Duration deadline;
    v1::RenewLeaseRequest renewal;
  };

  std::vector<storage::Job> ChooseJobs(storage::Database& db, const storage::Job& first) const;
  v1::Lease Grant(storage::Database& db, const std::string& agent, const storage::Offer& offer);
  void Expire(storage::Database& db, const storage::LeaseRecord& lease);

  const Clock& clock_;
  storage::Store& store_;
  LeaseOptions options_;
  mutable std::mutex mutex_;  // Never held while waiting for the store.
  std::map<std::string, Liveness> leases_;
};

}  // namespace ridgeline
