#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "common/rpc/token.h"
#include "common/system/clock.h"
#include "coordinator/security/certificates.h"
#include "storage/store.h"
#include "storage/tokens.h"

namespace ridgeline {

inline constexpr std::array<std::string_view, 3> kRoles = {"agent", "submit", "read"};

// Stores a new token with the record's role, agent, note and time, and sets the record's id.
AccessToken IssueToken(storage::Database& db, storage::TokenRecord& record, const Trust& trust);

// What a caller is about to do.
enum class Access {
  kAny,     // Ask whether the server is up, or what it offers.
  kWork,    // The role "agent".
  kRead,    // "read" or "submit".
  kChange,  // "submit".
};

// Takes a gRPC method's path. One that it does not know needs kChange.
Access AccessFor(std::string_view method);

// Lets callers in by the "authorization" header. It reads the database each time, so that a token
// which any process revokes stops working at once. Thread-safe.
class Authenticator {
 public:
  // `clock` and `store` must outlive the authenticator.
  Authenticator(const Clock& clock, storage::Store& store) : clock_(clock), store_(store) {}

  // Unauthenticated: the token is missing, unknown or revoked. PermissionDenied: its role is wrong.
  // Unavailable: it has made too many calls.
  absl::Status Admit(std::string_view authorization, Access access);

  // These are for a call that was admitted: whether its token is still good, and whether it may
  // speak under that name.
  absl::Status Confirm(std::string_view authorization) const;
  absl::Status CheckName(std::string_view authorization, const std::string& agent) const;

 private:
  struct Caller {
    storage::TokenRecord token;
    double calls = 0;
    absl::Duration at = -absl::InfiniteDuration();
  };

  absl::StatusOr<storage::TokenRecord> Identify(const std::string& hash) const;
  absl::Status Spend(const std::string& hash, const storage::TokenRecord& token);

  const Clock& clock_;
  storage::Store& store_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Caller> callers_;  // By hash.
};

}  // namespace ridgeline
