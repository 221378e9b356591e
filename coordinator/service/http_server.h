#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>

#include "common/rpc/address.h"
#include "coordinator/security/authenticator.h"
#include "coordinator/service/route.h"

namespace ridgeline {

// Answers GET requests for a fixed set of paths. A slow client takes no thread, and a slow path
// holds up no other. It stops when destroyed.
class HttpServer {
 public:
  struct Options {
    HostPort address;
    // With one it speaks HTTPS, and this process's own user needs a token as the others do.
    std::optional<ServerCertificate> certificate;
    Authenticator& authenticator;  // It must outlive the server.
    std::vector<Route> routes;
  };

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Options options);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace ridgeline
