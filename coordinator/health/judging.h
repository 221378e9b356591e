#pragma once

#include <absl/time/time.h>

#include <string>

#include "storage/health.h"

namespace ridgeline::health {

// The same for two readings only if sound devices would give the same speeds.
std::string LikenessOf(const storage::PlacedDevice& where, const v1::HealthReading& reading);

// Checks each reading of a sweep that has ended, and stores the outcome beside it.
void JudgeSweep(storage::Database& db, int64_t sweep_id, absl::Time now);

}  // namespace ridgeline::health
