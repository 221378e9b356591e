#include "storage/tokens.h"

namespace ridgeline::storage {
namespace {

const std::string kSelectTokens =
    "SELECT id, role, agent, note, created_at, revoked_at FROM tokens";

TokenRecord ReadToken(const Row& row) {
  return {row.Integer(0), row.Text(1), row.Text(2), row.Text(3), row.Text(4), row.Text(5)};
}

}  // namespace

int64_t InsertToken(Database& db, const TokenRecord& token, const std::string& hash) {
  return db.Insert("INSERT INTO tokens VALUES (NULL, ?, ?, nullif(?, ''), nullif(?, ''), ?, NULL)",
                   {hash, token.role, token.agent, token.note, token.created_at});
}

std::optional<TokenRecord> FindToken(Database& db, const std::string& hash) {
  return db.First(kSelectTokens + " WHERE hash = ?", {hash}, ReadToken);
}

std::vector<TokenRecord> AllTokens(Database& db) {
  return db.All(kSelectTokens + " ORDER BY id", {}, ReadToken);
}

bool RevokeToken(Database& db, int64_t id, const std::string& now) {
  return db.Execute("UPDATE tokens SET revoked_at = coalesce(revoked_at, ?) WHERE id = ?",
                    {now, id}) > 0;
}

}  // namespace ridgeline::storage
