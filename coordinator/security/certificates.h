#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

// What a coordinator proves itself with, and what its tokens trust. Both lie in DATABASE.tls/.
namespace ridgeline {

// In PEM.
struct ServerCertificate {
  std::string chain;
  std::string key;
};

// PEM files.
struct GivenCertificate {
  std::string chain;
  std::string key;
  std::string authority;
};

// A new certificate from the database's own authority, which is made if there is none. It has
// kCoordinatorName, loopback and `hosts`. New tokens then trust that authority.
absl::StatusOr<ServerCertificate> UseOwnCertificate(const std::string& database,
                                                    std::vector<std::string> hosts);

// Checks that the three files belong together. New tokens then trust that authority.
absl::StatusOr<ServerCertificate> UseGivenCertificate(const std::string& database,
                                                      const GivenCertificate& given);

struct Trust {
  std::string authority;  // In DER.
  bool own = true;
};

// What a new token is to carry.
absl::StatusOr<Trust> TrustOf(const std::string& database);

}  // namespace ridgeline
