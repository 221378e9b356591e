#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/sqlite.h"

// Leases, and the attempts at jobs that they hold.
namespace ridgeline::storage {

struct LeaseRecord {
  std::string id;
  int64_t sweep_id = 0;
  std::string agent;
  std::string device_id;
  std::string idempotency_key;
  bool embedded = false;  // Its sweep is.
};

void InsertLease(Database& db, const LeaseRecord& lease, const std::string& now);
std::optional<LeaseRecord> FindLiveLease(Database& db, const std::string& id);
std::vector<LeaseRecord> LiveLeases(Database& db);
std::vector<LeaseRecord> LiveLeasesOf(Database& db, const std::string& agent);

// An attempt's states.
inline constexpr const char* kAttemptRunning = "running";
inline constexpr const char* kAttemptFinished = "finished";
inline constexpr const char* kAttemptCrashed = "crashed";
inline constexpr const char* kAttemptReleased = "released";
inline constexpr const char* kAttemptExpired = "expired";
inline constexpr const char* kAttemptCancelled = "cancelled";

// Gives the lease's running attempts this state and queues their jobs again. Returns the jobs' ids.
std::vector<int64_t> EndLease(Database& db, const std::string& id,
                              const std::string& attempt_state);

struct AttemptRecord {
  int64_t job_id = 0;
  std::string state;
  std::string idempotency_key;  // Of its result.
  LeaseRecord lease;
};

void StartAttempt(Database& db, const std::string& token, int64_t job_id,
                  const std::string& lease_id);
// Each one's token and job, in the order of the jobs.
std::vector<std::pair<std::string, int64_t>> RunningAttempts(Database& db,
                                                             const std::string& lease_id);
std::optional<AttemptRecord> FindAttempt(Database& db, const std::string& token);
void EndAttempt(Database& db, const std::string& token, const std::string& state,
                const std::string& idempotency_key);

// Queues the job again, and returns how many attempts it has now lost.
int64_t CountLostAttempt(Database& db, int64_t job_id);

}  // namespace ridgeline::storage
