#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/sqlite.h"

// The keys of other tools' rows.
//
// The first release's are "FINGERPRINT/N", with N counting repeats in a file, and so are alike for
// some rows that differ. Later ones are KeyPrefix, a hash of all that the file says, and "/N". The
// prefix holds what the first release stored for that row, by which it is found again.
// A row that the second release read otherwise has the key that it had then, "+" and a hash.
namespace ridgeline::storage {

std::string KeyPrefix(const std::string& fingerprint, const std::string& kernels,
                      const std::string& quantization, const std::string& engine_version);

std::string RevisedKey(const std::string& key, const std::string& hash);

// The stored row that is an earlier reading of the row with this revised key.
std::optional<int64_t> FindUnrevised(Database& db, const std::string& key);

// Whether a later reading of the row with this key is stored.
bool HasRevision(Database& db, const std::string& key);

// The stored row that is the first release's reading of the row with this later key.
std::optional<int64_t> FindFirstReading(Database& db, const std::string& key);

// For a row that comes under a key of the first release, from its export or its client: the key
// of the stored row that stands for it, or else one that no unlike row has. Other keys stay.
std::string SettleKey(Database& db, const std::string& key, const std::vector<Cell>& cells);

}  // namespace ridgeline::storage
