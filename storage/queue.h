#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ridgeline/v1/types.pb.h"
#include "storage/sqlite.h"

// Jobs, the leases on them and their attempts. A job is one case on one target, and a target is one
// device or several identical ones that share the work.
namespace ridgeline::storage {

struct Job {
  int64_t id = 0;
  int64_t sweep_id = 0;
  int64_t target = 0;
  v1::Setup setup;
  v1::Work work;
  double expected_seconds = 0;
};

void AddToTarget(Database& db, int64_t sweep_id, int64_t target, const std::string& device_id);
std::vector<std::string> DevicesOfTarget(Database& db, int64_t sweep_id, int64_t target);
void QueueJob(Database& db, const Job& job);

// A device and the first job that is queued for it.
struct Offer {
  std::string device_id;
  Job job;
};

// Work for one of the agent's devices, from the sweep that has waited longest for that device.
// Looks only at embedded sweeps, or only at the others, and at devices that pass `wanted`.
std::optional<Offer> NextOffer(Database& db, const std::string& agent, bool embedded,
                               const std::function<bool(const std::string&)>& wanted);
bool HasUnfinishedJobs(Database& db, const std::string& agent, bool embedded);

// The first queued jobs with the sweep, target and setup of `job`.
std::vector<Job> QueuedJobsLike(Database& db, const Job& job, int64_t limit);
// Elapsed over expected time, for the measured jobs with the sweep, target and setup of `job`.
std::optional<double> PaceOfJobsLike(Database& db, const Job& job);
int64_t CountJobsLike(Database& db, const Job& job);

std::vector<Job> UnfinishedJobs(Database& db, int64_t sweep_id);
bool IsAllFinished(Database& db, int64_t sweep_id);
void FinishJob(Database& db, int64_t job_id, std::optional<double> elapsed_seconds);

struct LeaseRecord {
  std::string id;
  int64_t sweep_id = 0;
  std::string agent;
  std::string device_id;
};

void InsertLease(Database& db, const LeaseRecord& lease, const std::string& now);
std::optional<LeaseRecord> FindLiveLease(Database& db, const std::string& id);
std::vector<LeaseRecord> LiveLeases(Database& db);
std::vector<LeaseRecord> LiveLeasesOf(Database& db, const std::string& agent);

// An attempt's states.
inline constexpr const char* kAttemptRunning = "running";
inline constexpr const char* kAttemptFinished = "finished";
inline constexpr const char* kAttemptReleased = "released";
inline constexpr const char* kAttemptExpired = "expired";
inline constexpr const char* kAttemptCancelled = "cancelled";

// Gives the lease's running attempts this state and queues their jobs again, which it returns.
std::vector<Job> EndLease(Database& db, const std::string& id, const std::string& attempt_state);

struct AttemptRecord {
  Job job;
  std::string state;
  std::string idempotency_key;
  std::string device_id;
};

void StartAttempt(Database& db, const std::string& token, int64_t job_id,
                  const std::string& lease_id);
std::optional<AttemptRecord> FindAttempt(Database& db, const std::string& token);
void FinishAttempt(Database& db, const std::string& token, const std::string& idempotency_key);
int64_t CountAttempts(Database& db, int64_t job_id, const std::string& state);

struct Tally {
  int64_t total = 0;
  std::map<std::string, int64_t> finished;  // By status.
  double expected_seconds = 0;
  double finished_expected_seconds = 0;
  std::map<std::string, double> running_expected_seconds;  // By attempt token.
};

Tally TallyJobs(Database& db, int64_t sweep_id);

}  // namespace ridgeline::storage
