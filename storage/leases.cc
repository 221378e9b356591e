#include "storage/leases.h"

#include <absl/strings/str_cat.h>

namespace ridgeline::storage {
namespace {

constexpr const char* kLeaseColumns =
    "id, sweep_id, agent, device_id, leases.idempotency_key, (SELECT embedded FROM sweeps WHERE "
    "sweeps.id = sweep_id)";

LeaseRecord ReadLease(const Row& row) {
  return {row.Text(0), row.Integer(1), row.Text(2), row.Text(3), row.Text(4), row.Integer(5) != 0};
}

std::string SelectLive(const char* condition) {
  return absl::StrCat("SELECT ", kLeaseColumns, " FROM leases WHERE live", condition);
}

}  // namespace

void InsertLease(Database& db, const LeaseRecord& lease, const std::string& now) {
  db.Execute(
      "INSERT INTO leases (id, sweep_id, agent, device_id, idempotency_key, granted_at, live)"
      " VALUES (?, ?, ?, ?, ?, ?, 1)",
      {lease.id, lease.sweep_id, lease.agent, lease.device_id, lease.idempotency_key, now});
}

std::optional<LeaseRecord> FindLiveLease(Database& db, const std::string& id) {
  return db.First(SelectLive(" AND id = ?"), {id}, ReadLease);
}

std::vector<LeaseRecord> LiveLeases(Database& db) { return db.All(SelectLive(""), {}, ReadLease); }

std::vector<LeaseRecord> LiveLeasesOf(Database& db, const std::string& agent) {
  return db.All(SelectLive(" AND agent = ?"), {agent}, ReadLease);
}

std::vector<int64_t> EndLease(Database& db, const std::string& id,
                              const std::string& attempt_state) {
  std::vector<int64_t> jobs =
      db.All("UPDATE attempts SET state = ? WHERE lease_id = ? AND state = ? RETURNING job_id",
             {attempt_state, id, kAttemptRunning}, [](const Row& row) { return row.Integer(0); });
  for (const int64_t job : jobs) db.Execute("UPDATE jobs SET state = 'queued' WHERE id = ?", {job});
  db.Execute("UPDATE leases SET live = 0 WHERE id = ? AND live", {id});
  return jobs;
}

void StartAttempt(Database& db, const std::string& token, int64_t job_id,
                  const std::string& lease_id) {
  db.Execute("INSERT INTO attempts VALUES (?, ?, ?, ?, NULL)",
             {token, job_id, lease_id, kAttemptRunning});
  db.Execute("UPDATE jobs SET state = 'leased' WHERE id = ?", {job_id});
}

std::vector<std::pair<std::string, int64_t>> RunningAttempts(Database& db,
                                                             const std::string& lease_id) {
  return db.All(
      "SELECT token, job_id FROM attempts WHERE lease_id = ? AND state = ? ORDER BY job_id",
      {lease_id, kAttemptRunning},
      [](const Row& row) { return std::pair(row.Text(0), row.Integer(1)); });
}

std::optional<AttemptRecord> FindAttempt(Database& db, const std::string& token) {
  return db.First(absl::StrCat("SELECT ", kLeaseColumns,
                               ", job_id, state, attempts.idempotency_key"
                               " FROM attempts JOIN leases ON id = lease_id WHERE token = ?"),
                  {token}, [](const Row& row) {
                    return AttemptRecord{row.Integer(6), row.Text(7), row.Text(8), ReadLease(row)};
                  });
}

void EndAttempt(Database& db, const std::string& token, const std::string& state,
                const std::string& idempotency_key) {
  db.Execute("UPDATE attempts SET state = ?, idempotency_key = ? WHERE token = ?",
             {state, idempotency_key, token});
}

int64_t CountLostAttempt(Database& db, int64_t job_id) {
  return *db.Integer(
      "UPDATE jobs SET state = 'queued', lost_attempts = lost_attempts + 1"
      " WHERE id = ? RETURNING lost_attempts",
      {job_id});
}

}  // namespace ridgeline::storage
