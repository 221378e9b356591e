#pragma once

#include <absl/time/time.h>

#include <string>
#include <vector>

#include "coordinator/scheduling/device_selection.h"
#include "storage/queue.h"

// The start and the end of a job's life. Call these in a write transaction.
namespace ridgeline {

// Queues each of the plan's cases once for each target. `threads`, `settings` and `warps` are
// settled per target first, so that cases which come out the same are not run twice.
void QueueJobs(storage::Database& db, int64_t sweep_id, const v1::Plan& plan,
               const std::vector<Devices>& targets);

// Stores the job's one result, and ends its sweep if that was the last.
void RecordResult(storage::Database& db, const storage::Job& job, const v1::Result& result,
                  const storage::PlacedDevice& where, absl::Time now);

// The same, for a job that the coordinator ends with no word from an agent. The row names
// `device_id` or, if that is empty, one of the job's devices.
void RecordEnding(storage::Database& db, const storage::Job& job, const std::string& status,
                  const std::string& error, absl::Time now, std::string device_id = "");

// Replaces its job's "cancelled" row with a result. A sweep that then lacks none is finished.
void RecordLateResult(storage::Database& db, const storage::Job& job, const v1::Result& result,
                      const storage::PlacedDevice& where, absl::Time now);

}  // namespace ridgeline
