#include "storage/sweeps.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "storage/prompts.h"
#include "storage/results.h"

namespace ridgeline::storage {
namespace {

std::vector<SweepRecord> Select(Database& db, const char* condition,
                                const Database::Arguments& arguments) {
  return db.All(
      absl::StrCat(
          "SELECT id, name, embedded, method, state, reason, submitted_at,"
          " started_at, finished_at, coalesce(resumed_at, submitted_at), deadline_at, file_name,"
          " tags, each_class FROM sweeps WHERE ",
          condition, " ORDER BY id"),
      arguments, [](const Row& row) {
        return SweepRecord{
            row.Integer(0), row.Text(1),    row.Integer(2) != 0, row.Proto<v1::Method>(3),
            row.Text(4),    row.Text(5),    row.Text(6),         row.Text(7),
            row.Text(8),    row.Text(9),    row.Text(10),        row.Text(11),
            row.Text(12),   !row.IsNull(13)};
      });
}

std::optional<int64_t> FindByName(Database& db, const std::string& name, int64_t back) {
  return db.Integer(
      "SELECT id FROM sweeps WHERE name = ?1 AND (state != 'imported' OR NOT EXISTS"
      " (SELECT 1 FROM sweeps WHERE name = ?1 AND state != 'imported'))"
      " ORDER BY iif(state = 'imported', submitted_at, '') DESC, id DESC LIMIT 1 OFFSET ?2",
      {name, back});
}

}  // namespace

int64_t InsertSweep(Database& db, const SweepRecord& sweep, const SweepFile& file) {
  return db.Insert(
      "INSERT INTO sweeps (idempotency_key, name, source, file_name, file_text, embedded, method, "
      "state, submitted_at, deadline_at, tags, each_class, uid)"
      " VALUES (?, ?, 'ridgeline', ?, ?, ?, ?, ?, ?, nullif(?, ''), nullif(?, ''), nullif(?, 0),"
      " lower(hex(randomblob(16))))",
      {file.idempotency_key, sweep.name, file.name, file.text, int64_t{sweep.embedded},
       sweep.method, kWaiting, sweep.submitted_at, sweep.deadline_at, sweep.tags,
       int64_t{sweep.each_class}});
}

std::optional<int64_t> FindSweepByKey(Database& db, const std::string& idempotency_key) {
  return db.Integer("SELECT id FROM sweeps WHERE idempotency_key = ?", {idempotency_key});
}

absl::StatusOr<int64_t> ResolveSweep(Database& db, const std::string& reference) {
  std::optional<int64_t> id;
  int64_t number = 0;
  if (absl::SimpleAtoi(reference, &number)) {
    id = db.Integer("SELECT id FROM sweeps WHERE id = ?", {number});
  }
  if (!id) id = FindByName(db, reference, 0);
  const size_t tilde = reference.rfind('~');
  if (!id && tilde != std::string::npos && absl::SimpleAtoi(reference.substr(tilde + 1), &number) &&
      number >= 0) {
    id = FindByName(db, reference.substr(0, tilde), number);
  }
  if (id) return *id;
  return absl::NotFoundError(
      absl::StrCat("there is no sweep '", reference, "'; `coordinator status` lists them"));
}

SweepRecord GetSweep(Database& db, int64_t id) { return FindSweep(db, id).value(); }

SweepFile GetSweepFile(Database& db, int64_t id) {
  return db
      .First("SELECT file_name, file_text, idempotency_key FROM sweeps WHERE id = ?", {id},
             [](const Row& row) { return SweepFile{row.Text(0), row.Text(1), row.Text(2)}; })
      .value();
}

std::vector<SweepRecord> AllSweeps(Database& db) { return Select(db, "1", {}); }

std::vector<SweepRecord> SweepsInState(Database& db, const std::string& state) {
  return Select(db, "state = ?", {state});
}

void AddLeftOut(Database& db, int64_t id, const std::string& note) {
  db.Execute("INSERT INTO left_out VALUES (?, ?)", {id, note});
}

std::vector<std::string> LeftOut(Database& db, int64_t id) {
  return db.All("SELECT note FROM left_out WHERE sweep_id = ? ORDER BY rowid", {id},
                [](const Row& row) { return row.Text(0); });
}

void ReopenSweep(Database& db, const SweepRecord& sweep) {
  db.Execute("DELETE FROM ceilings_used WHERE sweep_id = ?",
             {sweep.id});  // They may be old by now.
  db.Execute(
      "UPDATE sweeps SET state = ?, reason = NULL, finished_at = NULL, embedded = ?,"
      " resumed_at = ?, deadline_at = nullif(?, '') WHERE id = ?",
      {kWaiting, int64_t{sweep.embedded}, sweep.queued_at, sweep.deadline_at, sweep.id});
}

void DeleteSweep(Database& db, int64_t id) {
  DeleteResultsOfSweep(db, id);
  DeletePrompts(db, id);
  db.Execute("DELETE FROM attempts WHERE job_id IN (SELECT id FROM jobs WHERE sweep_id = ?)", {id});
  for (const char* table :
       {"health_readings", "leases", "jobs", "targets", "left_out", "ceilings_used"}) {
    db.Execute(absl::StrCat("DELETE FROM ", table, " WHERE sweep_id = ?"), {id});
  }
  db.Execute("DELETE FROM sweeps WHERE id = ?", {id});
}

std::optional<SweepRecord> FindSweep(Database& db, int64_t id) {
  const std::vector<SweepRecord> found = Select(db, "id = ?", {id});
  return found.empty() ? std::nullopt : std::optional(found.front());
}

void SetWaitingReason(Database& db, int64_t id, const std::string& reason) {
  db.Execute("UPDATE sweeps SET reason = ?1 WHERE id = ?2 AND reason IS NOT ?1", {reason, id});
}

void StartSweep(Database& db, int64_t id, const std::string& now) {
  db.Execute("UPDATE sweeps SET state = ?, reason = NULL, started_at = ? WHERE id = ?",
             {kRunning, now, id});
}

void EndSweep(Database& db, int64_t id, const std::string& state, const std::string& reason,
              const std::string& now) {
  db.Execute("UPDATE sweeps SET state = ?, reason = nullif(?, ''), finished_at = ? WHERE id = ?",
             {state, reason, now, id});
}

}  // namespace ridgeline::storage
