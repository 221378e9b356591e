#include "storage/queue.h"

#include <absl/strings/str_cat.h>

namespace ridgeline::storage {
namespace {

constexpr const char* kJobColumns =
    "jobs.id, jobs.sweep_id, jobs.target, setup, work, expected_seconds";
constexpr int kAfterJob = 6;

// The running sweeps of one agent's devices. Takes the agent and whether they are embedded.
constexpr const char* kAgentTargets =
    " FROM devices CROSS JOIN sweeps JOIN targets ON targets.device_id = devices.device_id"
    " AND targets.sweep_id = sweeps.id"
    " WHERE agent = ? AND present AND embedded = ? AND sweeps.state = 'running'";
constexpr const char* kTargetJobs =
    " FROM jobs WHERE jobs.sweep_id = sweeps.id AND jobs.target = targets.target";
constexpr const char* kLikeJob = " FROM jobs WHERE sweep_id = ? AND target = ? AND setup = ?";

Job ReadJob(const Row& row) {
  return {row.Integer(0),          row.Integer(1),         row.Integer(2),
          row.Proto<v1::Setup>(3), row.Proto<v1::Work>(4), row.Real(5)};
}

std::vector<Job> SelectJobs(Database& db, const std::string& from,
                            const Database::Arguments& arguments) {
  return db.All(absl::StrCat("SELECT ", kJobColumns, from), arguments, ReadJob);
}

std::vector<LeaseRecord> SelectLiveLeases(Database& db, const char* condition,
                                          const Database::Arguments& arguments) {
  return db.All(
      absl::StrCat("SELECT id, sweep_id, agent, device_id FROM leases WHERE live", condition),
      arguments, [](const Row& row) {
        return LeaseRecord{row.Text(0), row.Integer(1), row.Text(2), row.Text(3)};
      });
}

}  // namespace

void AddToTarget(Database& db, int64_t sweep_id, int64_t target, const std::string& device_id) {
  db.Execute("INSERT INTO targets VALUES (?, ?, ?)", {device_id, sweep_id, target});
}

std::vector<std::string> DevicesOfTarget(Database& db, int64_t sweep_id, int64_t target) {
  return db.All("SELECT device_id FROM targets WHERE sweep_id = ? AND target = ? ORDER BY 1",
                {sweep_id, target}, [](const Row& row) { return row.Text(0); });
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
  return Offer{offer->first, SelectJobs(db, " FROM jobs WHERE id = ?", {offer->second}).at(0)};
}

bool HasUnfinishedJobs(Database& db, const std::string& agent, bool embedded) {
  return db
      .Integer(absl::StrCat("SELECT 1", kAgentTargets, " AND EXISTS (SELECT 1", kTargetJobs,
                            " AND jobs.state IN ('queued', 'leased'))"),
               {agent, int64_t{embedded}})
      .has_value();
}

std::vector<Job> QueuedJobsLike(Database& db, const Job& job, int64_t limit) {
  return SelectJobs(db, absl::StrCat(kLikeJob, " AND state = 'queued' ORDER BY id LIMIT ?"),
                    {job.sweep_id, job.target, job.setup, limit});
}

std::optional<double> PaceOfJobsLike(Database& db, const Job& job) {
  return db.First(absl::StrCat("SELECT sum(elapsed_seconds) / sum(expected_seconds)", kLikeJob,
                               " AND state = 'finished' AND elapsed_seconds > 0 GROUP BY target"),
                  {job.sweep_id, job.target, job.setup},
                  [](const Row& row) { return row.Real(0); });
}

int64_t CountJobsLike(Database& db, const Job& job) {
  return *db.Integer(absl::StrCat("SELECT count(*)", kLikeJob),
                     {job.sweep_id, job.target, job.setup});
}

std::vector<Job> UnfinishedJobs(Database& db, int64_t sweep_id) {
  return SelectJobs(db, " FROM jobs WHERE sweep_id = ? AND state != 'finished'", {sweep_id});
}

bool IsAllFinished(Database& db, int64_t sweep_id) {
  return !db.Integer("SELECT 1 FROM jobs WHERE sweep_id = ? AND state IN ('queued', 'leased')",
                     {sweep_id});
}

void FinishJob(Database& db, int64_t job_id, std::optional<double> elapsed_seconds) {
  db.Execute("UPDATE jobs SET state = 'finished', elapsed_seconds = ? WHERE id = ?",
             {elapsed_seconds, job_id});
}

void InsertLease(Database& db, const LeaseRecord& lease, const std::string& now) {
  db.Execute(
      "INSERT INTO leases (id, sweep_id, agent, device_id, granted_at, live)"
      " VALUES (?, ?, ?, ?, ?, 1)",
      {lease.id, lease.sweep_id, lease.agent, lease.device_id, now});
}

std::optional<LeaseRecord> FindLiveLease(Database& db, const std::string& id) {
  const std::vector<LeaseRecord> leases = SelectLiveLeases(db, " AND id = ?", {id});
  if (leases.empty()) return std::nullopt;
  return leases.front();
}

std::vector<LeaseRecord> LiveLeases(Database& db) { return SelectLiveLeases(db, "", {}); }

std::vector<LeaseRecord> LiveLeasesOf(Database& db, const std::string& agent) {
  return SelectLiveLeases(db, " AND agent = ?", {agent});
}

std::vector<Job> EndLease(Database& db, const std::string& id, const std::string& attempt_state) {
  std::vector<Job> jobs = SelectJobs(
      db, " FROM attempts JOIN jobs ON id = job_id WHERE lease_id = ? AND attempts.state = ?",
      {id, kAttemptRunning});
  for (const Job& job : jobs) db.Execute("UPDATE jobs SET state = 'queued' WHERE id = ?", {job.id});
  db.Execute("UPDATE attempts SET state = ? WHERE lease_id = ? AND state = ?",
             {attempt_state, id, kAttemptRunning});
  db.Execute("UPDATE leases SET live = 0 WHERE id = ? AND live", {id});
  return jobs;
}

void StartAttempt(Database& db, const std::string& token, int64_t job_id,
                  const std::string& lease_id) {
  db.Execute("INSERT INTO attempts VALUES (?, ?, ?, ?, NULL)",
             {token, job_id, lease_id, kAttemptRunning});
  db.Execute("UPDATE jobs SET state = 'leased' WHERE id = ?", {job_id});
}

std::optional<AttemptRecord> FindAttempt(Database& db, const std::string& token) {
  return db.First(absl::StrCat("SELECT ", kJobColumns,
                               ", attempts.state, idempotency_key, device_id FROM attempts"
                               " JOIN jobs ON jobs.id = job_id JOIN leases ON leases.id = lease_id"
                               " WHERE token = ?"),
                  {token}, [](const Row& row) {
                    return AttemptRecord{ReadJob(row), row.Text(kAfterJob), row.Text(kAfterJob + 1),
                                         row.Text(kAfterJob + 2)};
                  });
}

void FinishAttempt(Database& db, const std::string& token, const std::string& idempotency_key) {
  db.Execute("UPDATE attempts SET state = ?, idempotency_key = ? WHERE token = ?",
             {kAttemptFinished, idempotency_key, token});
}

int64_t CountAttempts(Database& db, int64_t job_id, const std::string& state) {
  return *db.Integer("SELECT count(*) FROM attempts WHERE job_id = ? AND state = ?",
                     {job_id, state});
}

Tally TallyJobs(Database& db, int64_t sweep_id) {
  Tally tally;
  db.Visit(
      "SELECT status, count(*), sum(expected_seconds) FROM jobs"
      " LEFT JOIN result_rows ON job_id = id WHERE jobs.sweep_id = ? GROUP BY status",
      {sweep_id}, [&](const Row& row) {
        tally.total += row.Integer(1);
        tally.expected_seconds += row.Real(2);
        if (!row.IsNull(0)) {
          tally.finished[row.Text(0)] = row.Integer(1);
          tally.finished_expected_seconds += row.Real(2);
        }
        return true;
      });
  db.Visit(
      "SELECT token, expected_seconds FROM jobs JOIN attempts ON job_id = id"
      " WHERE sweep_id = ? AND jobs.state = 'leased' AND attempts.state = ?",
      {sweep_id, kAttemptRunning}, [&](const Row& row) {
        tally.running_expected_seconds[row.Text(0)] = row.Real(1);
        return true;
      });
  return tally;
}

}  // namespace ridgeline::storage
