#include "coordinator/security/authenticator.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <set>

#include "common/system/checksum.h"
#include "common/system/random_id.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

// A token that is tied to no name may serve a whole fleet. Each may save up two seconds' worth.
constexpr double kCallsPerSecond = 2000;
constexpr double kTiedCallsPerSecond = 500;

// Empty if the header holds no token.
std::string HashIn(std::string_view authorization) {
  const std::string secret = SecretIn(authorization);
  return secret.empty() ? "" : Sha256(secret);
}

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
  static const std::set<std::string_view> reading = {"WatchSweep",    "GetStatus",   "ListAgents",
                                                     "QueryResults",  "GetResult",   "RunSql",
                                                     "ExportResults", "ReadSnapshot"};
  if (method.starts_with("/ridgeline.v1.AgentService/")) return Access::kWork;
  if (method.starts_with("/grpc.health.") || method.starts_with("/grpc.reflection.") ||
      method == "/ridgeline.v1.ClientService/GetProtocol")
    return Access::kAny;
  return absl::ConsumePrefix(&method, "/ridgeline.v1.ClientService/") && reading.contains(method)
             ? Access::kRead
             : Access::kChange;
}

absl::StatusOr<storage::TokenRecord> Authenticator::Identify(const std::string& hash) const {
  if (hash.empty())
    return absl::UnauthenticatedError(
        "this coordinator needs a token of you; its owner makes one with `coordinator token "
        "create`, which you give as --token-file or RIDGELINE_TOKEN");
  std::optional<storage::TokenRecord> token;
  RETURN_IF_ERROR(store_.Read([&](storage::Database& db) {
    token = storage::FindToken(db, hash);
    return absl::OkStatus();
  }));
  if (token && token->revoked_at.empty()) return *std::move(token);
  return absl::UnauthenticatedError(absl::StrCat(
      token ? absl::StrCat("token ", token->id, " was revoked") : "the token is unknown",
      "; make another with `coordinator token create`"));
}

absl::Status Authenticator::Spend(const std::string& hash, const storage::TokenRecord& token) {
  const double rate = token.agent.empty() ? kCallsPerSecond : kTiedCallsPerSecond;
  const std::scoped_lock lock(mutex_);
  Caller& caller = callers_.try_emplace(hash, token).first->second;
  const absl::Duration now = clock_.Monotonic();
  caller.calls = std::min(
      2 * rate, caller.calls + rate * absl::ToDoubleSeconds(now - std::exchange(caller.at, now)));
  if (caller.calls < 1)
    return absl::UnavailableError(absl::StrCat("token ", token.id, " may make ", rate,
                                               " calls a second; slow down, or use more tokens"));
  caller.calls -= 1;
  return absl::OkStatus();
}

absl::Status Authenticator::Admit(std::string_view authorization, Access access) {
  const std::string hash = HashIn(authorization);
  ASSIGN_OR_RETURN(const storage::TokenRecord token, Identify(hash));
  RETURN_IF_ERROR(CheckRole(token, access));
  return Spend(hash, token);
}

absl::Status Authenticator::Confirm(std::string_view authorization) const {
  return Identify(HashIn(authorization)).status();
}

absl::Status Authenticator::CheckName(std::string_view authorization,
                                      const std::string& agent) const {
  const std::string hash = HashIn(authorization);
  const std::scoped_lock lock(mutex_);
  const auto caller = callers_.find(hash);
  if (caller == callers_.end()) return absl::UnauthenticatedError("the call was never admitted");
  const storage::TokenRecord& token = caller->second.token;
  if (token.agent.empty() || token.agent == agent) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("token ", token.id, " is for the agent '",
                                                  token.agent,
                                                  "' alone; use that --name, or another token"));
}

}  // namespace ridgeline
