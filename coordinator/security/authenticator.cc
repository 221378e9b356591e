#include "coordinator/security/authenticator.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "common/checksum.h"
#include "common/random_id.h"
#include "common/status.h"

namespace ridgeline {
namespace {

// A token that is tied to no name may serve a whole fleet. Each may save up two seconds' worth.
constexpr double kCallsPerSecond = 2000;
constexpr double kTiedCallsPerSecond = 500;

absl::Status CheckRole(const storage::TokenRecord& token, Access access) {
  const std::string needed = access == Access::kWork   ? "agent"
                             : access == Access::kRead ? "read"
                                                       : "submit";
  if (access == Access::kAny || token.role == needed ||
      (access == Access::kRead && token.role == "submit"))
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat("token ", token.id, " has the role ", token.role,
                   "; use one from `coordinator token create --role ", needed, "`"));
}

}  // namespace

AccessToken IssueToken(storage::Database& db, storage::TokenRecord& record, const Trust& trust) {
  // So many random bits need neither salt nor a slow hash.
  AccessToken token{RandomId() + RandomId(), trust.authority, trust.own};
  record.id = storage::InsertToken(db, record, Sha256(token.secret));
  return token;
}

Access AccessFor(std::string_view method) {
  static const std::set<std::string_view> reading = {"WatchSweep",   "GetStatus", "ListAgents",
                                                     "QueryResults", "GetResult", "RunSql",
                                                     "ExportResults"};
  if (method.starts_with("/ridgeline.v1.AgentService/")) return Access::kWork;
  if (method.starts_with("/grpc.health.") || method.starts_with("/grpc.reflection."))
    return Access::kAny;
  return absl::ConsumePrefix(&method, "/ridgeline.v1.ClientService/") && reading.contains(method)
             ? Access::kRead
             : Access::kChange;
}

absl::StatusOr<storage::TokenRecord> Authenticator::Identify(std::string_view authorization) const {
  const std::string secret = SecretIn(authorization);
  if (secret.empty())
    return absl::UnauthenticatedError(
        "this coordinator needs a token from `coordinator token create`");
  return store_.Read([&](storage::Database& db) -> absl::StatusOr<storage::TokenRecord> {
    const auto token = storage::FindToken(db, Sha256(secret));
    if (token && token->revoked_at.empty()) return *token;
    return absl::UnauthenticatedError(absl::StrCat(
        token ? absl::StrCat("token ", token->id, " was revoked") : "the token is unknown",
        "; make another with `coordinator token create`"));
  });
}

absl::Status Authenticator::Spend(const storage::TokenRecord& token) {
  const double rate = token.agent.empty() ? kCallsPerSecond : kTiedCallsPerSecond;
  const std::scoped_lock lock(mutex_);
  Allowance& allowance = allowances_[token.id];
  const absl::Duration now = clock_.Monotonic();
  allowance = {
      std::min(2 * rate, allowance.calls + rate * absl::ToDoubleSeconds(now - allowance.at)), now};
  if (allowance.calls < 1)
    return absl::UnavailableError(absl::StrCat("token ", token.id, " may make ", rate,
                                               " calls a second; slow down, or use more tokens"));
  allowance.calls -= 1;
  return absl::OkStatus();
}

absl::Status Authenticator::Admit(std::string_view authorization, Access access) {
  ASSIGN_OR_RETURN(const storage::TokenRecord token, Identify(authorization));
  RETURN_IF_ERROR(CheckRole(token, access));
  return Spend(token);
}

absl::Status Authenticator::Confirm(std::string_view authorization,
                                    const std::string* agent) const {
  ASSIGN_OR_RETURN(const storage::TokenRecord token, Identify(authorization));
  if (agent == nullptr || token.agent.empty() || token.agent == *agent) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("token ", token.id, " is for the agent '",
                                                  token.agent,
                                                  "' alone; use that --name, or another token"));
}

}  // namespace ridgeline
