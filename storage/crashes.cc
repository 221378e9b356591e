#include "storage/crashes.h"

namespace ridgeline::storage {
namespace {

const std::string kSelectCrashes =
    "SELECT device_id, leases, last_lease_id, last_error, rest_from, rest_until FROM crashes";

Crashes ReadCrashes(const Row& row) {
  return {row.Text(0), row.Integer(1), row.Text(2), row.Text(3), row.Text(4), row.Text(5)};
}

}  // namespace

Crashes CrashesOf(Database& db, const std::string& device_id) {
  return db.First(kSelectCrashes + " WHERE device_id = ?", {device_id}, ReadCrashes)
      .value_or(Crashes{device_id});
}

void SaveCrashes(Database& db, const Crashes& crashes) {
  db.Execute("REPLACE INTO crashes VALUES (?, ?, ?, ?, nullif(?, ''), nullif(?, ''))",
             {crashes.device_id, crashes.leases, crashes.last_lease_id, crashes.last_error,
              crashes.rest_from, crashes.rest_until});
}

void ForgetCrashes(Database& db, const std::string& device_id) {
  db.Execute("DELETE FROM crashes WHERE device_id = ?", {device_id});
}

void ForgetCrashesInSweep(Database& db, int64_t sweep_id) {
  db.Execute(
      "DELETE FROM crashes WHERE device_id IN (SELECT device_id FROM targets WHERE sweep_id = ?)",
      {sweep_id});
}

std::vector<Crashes> Rests(Database& db, const std::string& now) {
  std::vector<Crashes> all = db.All(kSelectCrashes, {}, ReadCrashes);
  std::erase_if(all, [&](const Crashes& crashes) { return !crashes.RestsAt(now); });
  return all;
}

}  // namespace ridgeline::storage
