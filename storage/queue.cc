#include "storage/queue.h"

#include <absl/strings/str_cat.h>

namespace ridgeline::storage {
namespace {

constexpr const char* kJobColumns =
    "jobs.id, jobs.sweep_id, jobs.target, setup, work, expected_seconds, lost_attempts";

// The running sweeps of one agent's devices. Takes the agent and whether they are embedded.
constexpr const char* kAgentTargets =
    " FROM devices CROSS JOIN sweeps JOIN targets ON targets.device_id = devices.device_id"
    " AND targets.sweep_id = sweeps.id"
    " WHERE agent = ? AND present AND embedded = ? AND sweeps.state = 'running'";
constexpr const char* kTargetJobs =
    " FROM jobs WHERE jobs.sweep_id = sweeps.id AND jobs.target = targets.target";
constexpr const char* kDemands =
    " FROM sweeps CROSS JOIN targets ON targets.sweep_id = sweeps.id JOIN devices USING (device_id)"
    " WHERE EXISTS (SELECT 1 FROM jobs WHERE jobs.sweep_id = sweeps.id AND jobs.state = 'queued'"
    " AND jobs.target = targets.target)";
constexpr const char* kLikeJob = " FROM jobs WHERE sweep_id = ? AND target = ? AND setup = ?";

Job ReadJob(const Row& row) {
  return {row.Integer(0),         row.Integer(1), row.Integer(2), row.Proto<v1::Setup>(3),
          row.Proto<v1::Work>(4), row.Real(5),    row.Integer(6)};
}

std::vector<Job> SelectJobs(Database& db, const std::string& from,
                            const Database::Arguments& arguments) {
  return db.All(absl::StrCat("SELECT ", kJobColumns, from), arguments, ReadJob);
}

}  // namespace

Job GetJob(Database& db, int64_t id) {
  return SelectJobs(db, " FROM jobs WHERE id = ?", {id}).at(0);
}

void AddToTarget(Database& db, int64_t sweep_id, int64_t target, const std::string& device_id) {
  db.Execute("INSERT INTO targets VALUES (?, ?, ?)", {device_id, sweep_id, target});
}

std::vector<std::string> DevicesOfTarget(Database& db, int64_t sweep_id, int64_t target) {
  return db.All("SELECT device_id FROM targets WHERE sweep_id = ? AND target = ? ORDER BY 1",
                {sweep_id, target}, [](const Row& row) { return row.Text(0); });
}

int64_t CountDevicesOfTarget(Database& db, int64_t sweep_id, int64_t target) {
  return *db.Integer("SELECT count(*) FROM targets WHERE sweep_id = ? AND target = ?",
                     {sweep_id, target});
}

bool IsInSweep(Database& db, int64_t sweep_id, const std::string& device_id) {
  return db
      .Integer("SELECT 1 FROM targets WHERE device_id = ? AND sweep_id = ?", {device_id, sweep_id})
      .has_value();
}

void QueueJob(Database& db, const Job& job) {
  db.Execute(
      "INSERT INTO jobs (sweep_id, target, setup, work, state, expected_seconds)"
      " VALUES (?, ?, ?, ?, 'queued', ?)",
      {job.sweep_id, job.target, job.setup, job.work, job.expected_seconds});
}

std::optional<Offer> NextOffer(Database& db, const std::string& agent, bool embedded,
                               const std::function<bool(const std::string&)>& wanted) {
  std::optional<std::pair<std::string, int64_t>> offer;
  db.Visit(
      absl::StrCat("SELECT devices.device_id, (SELECT min(jobs.id)", kTargetJobs,
                   " AND jobs.state = 'queued') AS job_id", kAgentTargets,
                   " AND job_id IS NOT NULL ORDER BY (SELECT max(sequence) FROM leases"
                   " WHERE leases.sweep_id = sweeps.id AND leases.device_id = devices.device_id),"
                   " sweeps.id"),
      {agent, int64_t{embedded}}, [&](const Row& row) {
        if (wanted(row.Text(0))) offer = {row.Text(0), row.Integer(1)};
        return !offer;
      });
  if (!offer) return std::nullopt;
  return Offer{offer->first, GetJob(db, offer->second)};
}

bool HasUnfinishedJobs(Database& db, const std::string& agent, bool embedded) {
  return db
      .Integer(absl::StrCat("SELECT 1", kAgentTargets, " AND EXISTS (SELECT 1", kTargetJobs,
                            " AND jobs.state IN ('queued', 'leased'))"),
               {agent, int64_t{embedded}})
      .has_value();
}

std::vector<Demand> AllDemands(Database& db, bool embedded) {
  return db.All(absl::StrCat("SELECT sweeps.id, target, device_id, agent", kDemands,
                             " AND sweeps.state = 'running' AND embedded = ?"),
                {int64_t{embedded}}, [](const Row& row) {
                  return Demand{row.Integer(0), row.Integer(1), row.Text(2), row.Text(3)};
                });
}

std::map<std::string, std::string> AwaitedAgents(Database& db, int64_t sweep_id,
                                                 const std::string& since) {
  const auto agents = db.All(
      absl::StrCat("SELECT name, last_contact FROM agents WHERE (signed_off OR last_contact < ?)"
                   " AND name IN (SELECT agent",
                   kDemands, " AND sweeps.id = ?)"),
      {since, sweep_id}, [](const Row& row) { return std::pair(row.Text(0), row.Text(1)); });
  return {agents.begin(), agents.end()};
}

std::vector<Job> QueuedJobsLike(Database& db, const Job& job, int64_t limit) {
  return SelectJobs(db, absl::StrCat(kLikeJob, " AND state = 'queued' ORDER BY id LIMIT ?"),
                    {job.sweep_id, job.target, job.setup, limit});
}

std::vector<Job> QueuedJobsWithWorkOf(Database& db, const std::vector<Job>& jobs) {
  std::string ids;
  for (const Job& job : jobs) absl::StrAppend(&ids, ids.empty() ? "[" : ",", job.id);
  return SelectJobs(db,
                    " FROM jobs WHERE sweep_id = ? AND state = 'queued' AND target = ? AND work IN"
                    " (SELECT work FROM jobs WHERE id IN (SELECT value FROM json_each(?)))"
                    " ORDER BY id",
                    {jobs.at(0).sweep_id, jobs.at(0).target, ids + "]"});
}

std::optional<double> PaceOfJobsLike(Database& db, const Job& job) {
  return db.First(absl::StrCat("SELECT sum(elapsed_seconds) / sum(expected_seconds)", kLikeJob,
                               " AND state = 'finished' AND elapsed_seconds > 0 GROUP BY target"),
                  {job.sweep_id, job.target, job.setup},
                  [](const Row& row) { return row.Real(0); });
}

int64_t CountJobsLike(Database& db, const Job& job) {
  // Naming every state lets the index reach the target.
  return *db.Integer(
      absl::StrCat("SELECT count(*)", kLikeJob, " AND state IN ('queued', 'leased', 'finished')"),
      {job.sweep_id, job.target, job.setup});
}

std::vector<Job> UnfinishedJobs(Database& db, int64_t sweep_id) {
  return SelectJobs(db, " FROM jobs WHERE sweep_id = ? AND state != 'finished'", {sweep_id});
}

std::vector<Job> QueuedJobsOfTarget(Database& db, int64_t sweep_id, int64_t target) {
  return SelectJobs(db, " FROM jobs WHERE sweep_id = ? AND state = 'queued' AND target = ?",
                    {sweep_id, target});
}

std::vector<Job> FinishedJobsNotOk(Database& db, int64_t sweep_id) {
  return SelectJobs(db, " FROM job_outcomes jobs WHERE jobs.sweep_id = ? AND status != 'ok'",
                    {sweep_id});
}

void RequeueJob(Database& db, int64_t job_id) {
  db.Execute("UPDATE jobs SET state = 'queued', lost_attempts = 0 WHERE id = ?", {job_id});
}

void RestartProgress(Database& db, int64_t sweep_id) {
  db.Execute(
      "UPDATE jobs SET expected_seconds = 0, elapsed_seconds = NULL"
      " WHERE sweep_id = ? AND state = 'finished' AND elapsed_seconds IS NOT NULL",
      {sweep_id});
}

bool IsAllFinished(Database& db, int64_t sweep_id) {
  return !db.Integer("SELECT 1 FROM jobs WHERE sweep_id = ? AND state IN ('queued', 'leased')",
                     {sweep_id});
}

void FinishJob(Database& db, int64_t job_id, std::optional<double> elapsed_seconds) {
  db.Execute("UPDATE jobs SET state = 'finished', elapsed_seconds = ? WHERE id = ?",
             {elapsed_seconds, job_id});
}

Tally TallyJobs(Database& db, int64_t sweep_id) {
  Tally tally;
  db.Visit(
      "SELECT status, count(*), sum(expected_seconds), sum(elapsed_seconds) FROM job_outcomes"
      " WHERE sweep_id = ? GROUP BY status",
      {sweep_id}, [&](const Row& row) {
        tally.total += row.Integer(1);
        tally.expected_seconds += row.Real(2);
        if (!row.IsNull(0)) {
          tally.finished[row.Text(0)] = row.Integer(1);
          tally.finished_expected_seconds += row.Real(2);
        }
        if (row.Text(0) == "ok") {
          tally.measured_expected_seconds = row.Real(2);
          tally.measured_seconds = row.Real(3);
        }
        return true;
      });
  if (tally.total == 0) {  // It may be imported.
    db.Visit("SELECT status, count(*) FROM result_rows WHERE sweep_id = ? GROUP BY status",
             {sweep_id}, [&](const Row& row) {
               tally.total += tally.finished[row.Text(0)] = row.Integer(1);
               tally.expected_seconds = tally.finished_expected_seconds = 1;
               return true;
             });
  }
  db.Visit(
      "SELECT token, expected_seconds FROM jobs JOIN attempts ON job_id = id"
      " WHERE sweep_id = ? AND jobs.state = 'leased' AND attempts.state = 'running'",
      {sweep_id}, [&](const Row& row) {
        tally.running_expected_seconds[row.Text(0)] = row.Real(1);
        return true;
      });
  return tally;
}

}  // namespace ridgeline::storage
