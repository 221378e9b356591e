#pragma once

#include <absl/status/statusor.h>

#include <string>

namespace ridgeline {

struct HostPort {
  std::string host;  // An IPv6 address keeps its brackets.
  int port = 0;
};

absl::StatusOr<HostPort> ParseHostPort(const std::string& address);

// By its spelling alone. Any other name counts as another machine's, whatever it resolves to.
bool IsLoopback(const std::string& host);

}  // namespace ridgeline
