#pragma once

#include "storage/sqlite.h"

namespace ridgeline::storage {

// Whether the schema is this release's, as opposed to empty or older. Writes nothing. Fails if the
// file is another program's or a later release's.
bool IsCurrent(Database& db);

// Applies the migrations that the file lacks, up to `version` or else all. Call it in a write
// transaction.
// Returns whether it has masked secrets, of which the file's free pages may still hold copies.
bool Migrate(Database& db, std::optional<size_t> version = std::nullopt);

}  // namespace ridgeline::storage
