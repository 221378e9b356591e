#pragma once

#include <optional>

#include "storage/agents.h"

// Ceilings are of a device with its driver, engine, release and build, a precision and threads.
namespace ridgeline::storage {

// Returns their id. Ceilings that are stored already keep theirs.
int64_t SaveCeilings(Database& db, const PlacedDevice& where, const v1::Setup& setup,
                     const v1::Ceilings& ceilings);

// For another database's ceilings, which no lease here is ever given.
int64_t SaveImportedCeilings(Database& db, const v1::Ceilings& ceilings);

struct StoredCeilings {
  v1::Ceilings ceilings;
  bool used_in_sweep = false;
};

std::optional<StoredCeilings> NewestCeilings(Database& db, const PlacedDevice& where,
                                             const v1::Setup& setup, int64_t sweep_id);

}  // namespace ridgeline::storage
