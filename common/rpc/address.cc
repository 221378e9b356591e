#include "common/rpc/address.h"

#include <absl/strings/numbers.h>
#include <arpa/inet.h>

namespace ridgeline {

absl::StatusOr<HostPort> ParseHostPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  HostPort parsed{.host = address.substr(0, colon)};
  if (colon == std::string::npos || colon == 0 || address.find('/') != std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &parsed.port) || parsed.port < 0 ||
      parsed.port > 65535) {
    return absl::InvalidArgumentError("'" + address +
                                      "' is not an address; write HOST:PORT, as in 127.0.0.1:7411");
  }
  return parsed;
}

bool IsLoopback(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

}  // namespace ridgeline
