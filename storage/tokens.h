#pragma once

#include <optional>
#include <string>
#include <vector>

#include "storage/sqlite.h"

// Who may call the coordinator. A token's secret is never stored, only its hash.
namespace ridgeline::storage {

struct TokenRecord {
  int64_t id = 0;
  std::string role;
  std::string agent;  // The only name that it is good for, or empty for any.
  std::string note;
  std::string created_at;
  std::string revoked_at;  // Empty while it is valid.
};

// Returns its id.
int64_t InsertToken(Database& db, const TokenRecord& token, const std::string& hash);
std::optional<TokenRecord> FindToken(Database& db, const std::string& hash);
// Oldest first.
std::vector<TokenRecord> AllTokens(Database& db);
// Returns whether there is such a token.
bool RevokeToken(Database& db, int64_t id, const std::string& now);

}  // namespace ridgeline::storage
