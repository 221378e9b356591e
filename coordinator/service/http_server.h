#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/address.h"
#include "coordinator/security/authenticator.h"

namespace ridgeline {

// Answers GET requests for a fixed set of paths. It stops when destroyed.
class HttpServer {
 public:
  using Query = std::multimap<std::string, std::string>;

  struct Route {
    std::string path;
    std::string content_type;
    std::function<absl::StatusOr<std::string>(const Query&)> answer;
    bool needs_token = true;
  };

  struct Options {
    HostPort address;
    // With both it speaks HTTPS, and wants a token that may read. The authenticator must outlive
    // it.
    std::optional<ServerCertificate> certificate;
    Authenticator* authenticator = nullptr;
    std::vector<Route> routes;
  };

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Options options);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace ridgeline
