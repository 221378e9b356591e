#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "coordinator/scheduling/fleet.h"
#include "coordinator/scheduling/lease_scheduler.h"
#include "ridgeline/v1/client.pb.h"
#include "storage/sweeps.h"

namespace ridgeline {

// Takes sweeps in, gives them devices, ends them early and says where they stand. A `reference` is
// a sweep's id or name. Thread-safe.
class SweepScheduler {
 public:
  // The first four must outlive the scheduler. An embedded one never waits for devices, since no
  // more can come.
  SweepScheduler(const Clock& clock, storage::Store& store, const Fleet& fleet,
                 const LeaseScheduler& leases, bool embedded)
      : clock_(clock), store_(store), fleet_(fleet), leases_(leases), embedded_(embedded) {}

  // A sweep that is refused is not stored.
  absl::StatusOr<v1::SweepStatus> Submit(const v1::SubmitSweepRequest& request);

  // Starts the waiting sweeps that now have their devices, and fails those that have waited long
  // enough. Call it when an agent registers, and about once a second.
  absl::Status StartWaitingSweeps();

  absl::StatusOr<v1::SweepStatus> Cancel(const std::string& reference, const std::string& reason);

  // Cancels what killed `submit` commands left unfinished. Only for the holder of the database's
  // lock.
  absl::Status CancelAbandonedSweeps();

  absl::StatusOr<v1::SweepStatus> Status(const std::string& reference) const;
  absl::StatusOr<std::vector<v1::SweepStatus>> AllStatuses() const;

 private:
  // FailedPrecondition: it lacks devices and may wait no longer.
  absl::Status TryStart(storage::Database& db, const storage::SweepRecord& sweep,
                        const v1::Plan& plan, const std::vector<storage::PlacedDevice>& connected);
  void CancelUnfinished(storage::Database& db, const storage::SweepRecord& sweep,
                        const std::string& reason);
  v1::SweepStatus StatusOf(storage::Database& db, int64_t id) const;

  const Clock& clock_;
  storage::Store& store_;
  const Fleet& fleet_;
  const LeaseScheduler& leases_;
  bool embedded_;
};

}  // namespace ridgeline
