#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <string_view>

namespace ridgeline {

// The name in a certificate of the coordinator's own authority, which signs no other. It therefore
// holds at whatever address the coordinator is reached.
inline constexpr const char* kCoordinatorName = "ridgeline-coordinator";

// What lets a caller in, and tells it whom to trust. Its text is "rl1.SECRET.own.AUTHORITY", or has
// "given" for an authority that is not the coordinator's own.
struct AccessToken {
  std::string secret;
  std::string authority;  // A certificate, in DER.
  bool own_authority = true;
};

std::string TokenText(const AccessToken& token);

// An error never repeats `text`.
absl::StatusOr<AccessToken> ParseToken(std::string_view text);

// From `file` or, if that is empty, from RIDGELINE_TOKEN. Nothing if neither is given.
absl::StatusOr<std::optional<AccessToken>> LoadToken(const std::string& file);

// The value of the "authorization" header.
std::string AuthorizationOf(const AccessToken& token);

// The secret in such a value, which may hold a token's whole text. Empty if there is none.
std::string SecretIn(std::string_view authorization);

}  // namespace ridgeline
