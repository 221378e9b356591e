#pragma once

#include <string>
#include <vector>

#include "storage/agents.h"
#include "storage/queue.h"

namespace ridgeline::storage {

struct StoredReading {
  int64_t id = 0;
  int64_t sweep_id = 0;
  std::string measured_at;
  std::string error;  // Unless it is empty, there is no reading.
  std::string likeness;
  v1::HealthReading reading;
  PlacedDevice where;
};

void InsertReading(Database& db, const Job& job, const v1::Result& result,
                   const PlacedDevice& where, const std::string& likeness, const std::string& now);

// Those of the sweep, and the newest good one of each other device if it is not older than `since`.
std::vector<StoredReading> ReadingsBeside(Database& db, int64_t sweep_id, const std::string& since);

struct Speeds {
  double flops_per_second = 0;
  double bytes_per_second = 0;
};

// Of the device's newest earlier readings of that likeness which were not found slow.
std::vector<Speeds> SoundPastOf(Database& db, const StoredReading& reading);

void SaveChecks(Database& db, int64_t reading_id, const v1::DeviceHealth& health, bool was_slow);

// Of each device that has been checked. A reading that was cancelled leaves the one before it.
std::vector<v1::DeviceHealth> NewestChecks(Database& db);

}  // namespace ridgeline::storage
