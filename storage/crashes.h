#pragma once

#include <string>
#include <vector>

#include "storage/sqlite.h"

// Each device's run of crashes since its last good result.
namespace ridgeline::storage {

struct Crashes {
  std::string device_id;
  int64_t leases = 0;  // How many had a crash.
  std::string last_lease_id;
  std::string last_error;
  std::string rest_from;  // Both empty until it is first rested.
  std::string rest_until;

  // A clock that is set back ends a rest, and never lengthens it.
  bool RestsAt(const std::string& now) const { return rest_from <= now && now < rest_until; }
};

// With no leases, if it has had none.
Crashes CrashesOf(Database& db, const std::string& device_id);
void SaveCrashes(Database& db, const Crashes& crashes);
void ForgetCrashes(Database& db, const std::string& device_id);

void ForgetCrashesInSweep(Database& db, int64_t sweep_id);

// Those of the devices that rest at `now`.
std::vector<Crashes> Rests(Database& db, const std::string& now);

}  // namespace ridgeline::storage
