#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ridgeline/v1/types.pb.h"
#include "storage/sqlite.h"

// A job is one case on one target, which is one device or several identical ones that share work.
namespace ridgeline::storage {

struct Job {
  int64_t id = 0;
  int64_t sweep_id = 0;
  int64_t target = 0;
  v1::Setup setup;
  v1::Work work;
  double expected_seconds = 0;
  int64_t lost_attempts = 0;
};

// The job must exist.
Job GetJob(Database& db, int64_t id);

void AddToTarget(Database& db, int64_t sweep_id, int64_t target, const std::string& device_id);
std::vector<std::string> DevicesOfTarget(Database& db, int64_t sweep_id, int64_t target);
int64_t CountDevicesOfTarget(Database& db, int64_t sweep_id, int64_t target);
bool IsInSweep(Database& db, int64_t sweep_id, const std::string& device_id);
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

// A device that has jobs queued.
struct Demand {
  int64_t sweep_id = 0;
  int64_t target = 0;
  std::string device_id;
  std::string agent;
};

// Over the running sweeps that are embedded, or over the others.
std::vector<Demand> AllDemands(Database& db, bool embedded);

// With its last contact, each agent that a sweep has jobs queued for, if unheard since `since`.
std::map<std::string, std::string> AwaitedAgents(Database& db, int64_t sweep_id,
                                                 const std::string& since);

// The first queued jobs with the sweep, target and setup of `job`.
std::vector<Job> QueuedJobsLike(Database& db, const Job& job, int64_t limit);
// Every queued job with the sweep and target of `jobs`, and the work of any of them, in order.
std::vector<Job> QueuedJobsWithWorkOf(Database& db, const std::vector<Job>& jobs);
// Elapsed over expected time, for the measured jobs with the sweep, target and setup of `job`.
std::optional<double> PaceOfJobsLike(Database& db, const Job& job);
int64_t CountJobsLike(Database& db, const Job& job);

std::vector<Job> UnfinishedJobs(Database& db, int64_t sweep_id);
std::vector<Job> QueuedJobsOfTarget(Database& db, int64_t sweep_id, int64_t target);
std::vector<Job> FinishedJobsNotOk(Database& db, int64_t sweep_id);
// Queues a finished job as if it were new. Its result must be deleted first.
void RequeueJob(Database& db, int64_t job_id);
// Leaves what is finished out of the sweep's progress and pace from now on.
void RestartProgress(Database& db, int64_t sweep_id);
bool IsAllFinished(Database& db, int64_t sweep_id);
void FinishJob(Database& db, int64_t job_id, std::optional<double> elapsed_seconds);

struct Tally {
  int64_t total = 0;
  std::map<std::string, int64_t> finished;  // By status.
  double expected_seconds = 0;
  double finished_expected_seconds = 0;
  // Of the jobs that were measured, what they took and what they were expected to.
  double measured_seconds = 0;
  double measured_expected_seconds = 0;
  std::map<std::string, double> running_expected_seconds;  // By attempt token.
};

Tally TallyJobs(Database& db, int64_t sweep_id);

}  // namespace ridgeline::storage
