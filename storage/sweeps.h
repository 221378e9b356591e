#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "ridgeline/v1/types.pb.h"
#include "storage/sqlite.h"

namespace ridgeline::storage {

// A sweep's states. It waits for devices, runs, and ends in one of the last three.
inline constexpr const char* kWaiting = "waiting";
inline constexpr const char* kRunning = "running";
inline constexpr const char* kFinished = "finished";
inline constexpr const char* kCancelled = "cancelled";
inline constexpr const char* kFailed = "failed";
// It ran elsewhere, and has results but no jobs.
inline constexpr const char* kImported = "imported";

struct SweepFile {
  std::string name;
  std::string text;
  std::string idempotency_key;
};

struct SweepRecord {
  int64_t id = 0;
  std::string name;
  bool embedded = false;
  v1::Method method;
  std::string state;
  std::string reason;
  std::string submitted_at;
  std::string started_at;   // Empty while it waits.
  std::string finished_at;  // Empty until it ends.
  std::string queued_at;    // When it was submitted, or last resumed.
  std::string deadline_at;  // Empty if it has none.
  std::string file_name;
  std::string tags;  // As KeyValueText writes them.
  bool each_class = false;
};

// Stores a waiting sweep, from all of the record that is known before it starts. Returns its id.
int64_t InsertSweep(Database& db, const SweepRecord& sweep, const SweepFile& file);
std::optional<int64_t> FindSweepByKey(Database& db, const std::string& idempotency_key);

// Takes an id, a name, or a name with "~N" for the Nth before its newest. A name means an imported
// sweep only if none that ran here has it.
absl::StatusOr<int64_t> ResolveSweep(Database& db, const std::string& reference);

std::optional<SweepRecord> FindSweep(Database& db, int64_t id);

// The sweep must exist.
SweepRecord GetSweep(Database& db, int64_t id);
SweepFile GetSweepFile(Database& db, int64_t id);

// Oldest first.
std::vector<SweepRecord> AllSweeps(Database& db);
std::vector<SweepRecord> SweepsInState(Database& db, const std::string& state);

void AddLeftOut(Database& db, int64_t id, const std::string& note);
std::vector<std::string> LeftOut(Database& db, int64_t id);

// Makes the sweep wait again, under the record's `embedded`, `queued_at` and deadline.
void ReopenSweep(Database& db, const SweepRecord& sweep);
// With its jobs and results.
void DeleteSweep(Database& db, int64_t id);

void SetWaitingReason(Database& db, int64_t id, const std::string& reason);
void StartSweep(Database& db, int64_t id, const std::string& now);
void EndSweep(Database& db, int64_t id, const std::string& state, const std::string& reason,
              const std::string& now);

}  // namespace ridgeline::storage
