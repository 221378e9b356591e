#include <absl/strings/str_cat.h>

#include <filesystem>
#include <iostream>

#include "common/system/status.h"
#include "common/text/spelling.h"
#include "common/text/text.h"
#include "coordinator/commands/commands.h"
#include "coordinator/security/authenticator.h"

// These open the database itself, so only who may write to that file decides who gets in.
namespace ridgeline {
namespace {

using storage::Database;
using storage::Store;

absl::StatusOr<std::unique_ptr<Store>> OpenExisting(const std::string& database,
                                                    Store::Purpose purpose) {
  std::error_code error;
  if (std::filesystem::exists(database, error) || error) return Store::Open(database, purpose);
  return absl::NotFoundError("there is no database at " + database +
                             "; give --db the one that `serve` uses");
}

}  // namespace

absl::Status CreateToken(const Endpoint& endpoint, const TokenOptions& options) {
  const std::string& database = endpoint.database;
  if (std::ranges::count(kRoles, options.role) == 0) {
    return absl::InvalidArgumentError("--role '" + options.role + "' is unknown; " +
                                      SuggestSpelling(options.role, kRoles));
  }
  if (!options.agent.empty() && options.role != "agent")
    return absl::InvalidArgumentError("--agent goes with --role agent alone");
  if (!endpoint.server.empty()) {
    const std::string rule = "RIDGELINE_SERVER names " + endpoint.server +
                             ", but tokens are made beside the server's database, on its machine";
    std::error_code error;
    if (!std::filesystem::exists(database, error) && !error) {
      return absl::InvalidArgumentError(rule + ", and there is none at " + database +
                                        "; run this there, or name the database with --db");
    }
    std::cerr << Wrapped(Printable("warning: " + rule +
                                   ". This one is good there only if it serves " + database + "."));
  }
  ASSIGN_OR_RETURN(const auto store, Store::Open(database));
  ASSIGN_OR_RETURN(const Trust trust, TrustOf(database));
  storage::TokenRecord record{.role = options.role,
                              .agent = ValidUtf8(options.agent),
                              .note = ValidUtf8(options.note),
                              .created_at = FormatUtc(SystemClock().Now())};
  ASSIGN_OR_RETURN(const AccessToken token,
                   store->Write([&](Database& db) -> absl::StatusOr<AccessToken> {
                     return IssueToken(db, record, trust);
                   }));
  std::cerr << "Made token " << record.id << " for the coordinator of " << Printable(database)
            << ". It is shown only this once.\n";
  std::cout << TokenText(token) << '\n';
  return absl::OkStatus();
}

absl::Status ListTokens(const std::string& database, Format format) {
  ASSIGN_OR_RETURN(const auto store, OpenExisting(database, Store::Purpose::kRead));
  return store->Read([&](Database& db) {
    const std::vector<storage::TokenRecord> tokens = storage::AllTokens(db);
    if (tokens.empty()) std::cerr << "There are no tokens; `coordinator token create` makes one.\n";
    const auto writer = RowWriter::Create(
        format, {"token_id", "role", "agent", "note", "created_at", "revoked_at"}, std::cout);
    for (const storage::TokenRecord& token : tokens) {
      writer->Write({token.id, token.role, TextOrNull(token.agent), TextOrNull(token.note),
                     token.created_at, TextOrNull(token.revoked_at)});
    }
    writer->Finish();
    return absl::OkStatus();
  });
}

absl::Status RevokeToken(const std::string& database, int64_t id) {
  ASSIGN_OR_RETURN(const auto store, OpenExisting(database, Store::Purpose::kWrite));
  RETURN_IF_ERROR(store->Write([&](Database& db) {
    if (storage::RevokeToken(db, id, FormatUtc(SystemClock().Now()))) return absl::OkStatus();
    return absl::NotFoundError(
        absl::StrCat("there is no token ", id, "; `coordinator token list` shows them"));
  }));
  std::cerr << "Token " << id << " is revoked.\n";
  return absl::OkStatus();
}

}  // namespace ridgeline
