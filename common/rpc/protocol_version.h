#pragma once

#include <absl/status/status.h>

#include <optional>
#include <string>
#include <string_view>

namespace ridgeline {

// Unimplemented, saying what to upgrade, unless the `peer`'s version is this build's. The two are
// words such as "agent" and "coordinator".
absl::Status CheckProtocol(std::string_view peer, int version, std::string_view self);

// How each call over gRPC says which version it speaks.
std::string OwnUserAgent();
// Nothing for a tool such as grpcurl, which learns the protocol from the server.
std::optional<int> ProtocolOfUserAgent(std::string_view user_agent);

}  // namespace ridgeline
