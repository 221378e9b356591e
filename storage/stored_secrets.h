#pragma once

#include <vector>

#include "ridgeline/v1/types.pb.h"
#include "storage/sqlite.h"

// Databases of version 7, with their exports and spools, may hold engines' keys.
namespace ridgeline::storage {

// Masks those of a row that is about to be stored. Returns the details to store, if they differ.
std::optional<v1::Result> MaskSecretsOfRow(std::vector<Cell>& cells, const v1::Result& details);

// Masks those that are stored, and returns whether there were any.
bool MaskStoredSecrets(Database& db);

}  // namespace ridgeline::storage
