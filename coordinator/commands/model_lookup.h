#pragma once

#include "coordinator/analysis/predictor.h"
#include "coordinator/commands/commands.h"
#include "model/headers/inventory.h"

namespace ridgeline {

// A published model, a shape in braces, a file or folder, a model that a sweep has run, or one on
// the Hub. Of the last three, only headers are read. It may also throw Error.
absl::StatusOr<KnownModel> LookUpModel(const std::string& text, const Endpoint& endpoint);

// The same for a GGUF file or a folder, here or on the Hub, which must have a ledger.
absl::StatusOr<Inventory> InventoryOfCheckpoint(const std::string& location);
absl::StatusOr<Ledger> LedgerOfCheckpoint(const std::string& location);

}  // namespace ridgeline
