#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "coordinator/scheduling/fleet.h"
#include "coordinator/scheduling/options.h"
#include "ridgeline/v1/client.pb.h"
#include "storage/queue.h"
#include "storage/sweeps.h"

namespace ridgeline {

// Takes sweeps in, gives them devices, and ends or reopens them. Every call wants a write
// transaction, to be abandoned after an error. Those that take a request return the sweep's id.
class SweepScheduler {
 public:
  // All three must outlive the scheduler.
  SweepScheduler(const AwakeClock& clock, const Fleet& fleet, const SchedulingOptions& options)
      : clock_(clock), fleet_(fleet), options_(options) {}

  // `plan` is the request's file.
  absl::StatusOr<int64_t> Submit(storage::Database& db, const v1::SubmitSweepRequest& request,
                                 const v1::Plan& plan);
  absl::StatusOr<int64_t> Cancel(storage::Database& db, const v1::CancelSweepRequest& request);
  absl::StatusOr<int64_t> Resume(storage::Database& db, const v1::ResumeSweepRequest& request);
  // With the files of prompts that were stored for it.
  static absl::StatusOr<v1::Plan> PlanOf(storage::Database& db, const storage::SweepFile& file);
  static absl::Status Delete(storage::Database& db, int64_t id);

  // Starts the waiting sweeps that now have their devices, and fails those that waited too long.
  void StartWaiting(storage::Database& db);
  void CancelOverdue(storage::Database& db);
  // Fails the queued jobs whose devices have been away for too long. Takes all demands.
  void GiveUpOnAbsent(storage::Database& db, const std::vector<storage::Demand>& demands);

  // Cancels what killed `submit` commands left unfinished. It needs the database's lock.
  void CancelAbandoned(storage::Database& db);

 private:
  // FailedPrecondition: it lacks devices and may wait no longer.
  absl::Status TryStart(storage::Database& db, const storage::SweepRecord& sweep,
                        const v1::Plan& plan);
  void CancelUnfinished(storage::Database& db, const storage::SweepRecord& sweep,
                        const std::string& reason);
  absl::StatusOr<std::vector<storage::Job>> JobsToResume(storage::Database& db, int64_t id) const;

  const AwakeClock& clock_;
  const Fleet& fleet_;
  const SchedulingOptions& options_;
  std::map<std::pair<int64_t, int64_t>, absl::Duration> absent_since_;  // By sweep and target.
};

}  // namespace ridgeline
