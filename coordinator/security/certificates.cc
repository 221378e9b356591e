#include "coordinator/security/certificates.h"

#include <filesystem>

#include "common/rpc/token.h"
#include "common/system/durable_file.h"
#include "common/system/file_lock.h"
#include "common/system/status.h"
#include "coordinator/security/x509.h"

namespace ridgeline {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOwnAuthority = "authority.pem";
constexpr const char* kOwnKey = "authority-key.pem";
constexpr const char* kGivenAuthority = "given-authority.pem";

fs::path FolderOf(const std::string& database) {
  return fs::weakly_canonical(database).string() + ".tls";
}

absl::StatusOr<x509::Identity> OwnAuthority(const fs::path& folder) {
  // `serve` and `token create` may both be the first.
  ASSIGN_OR_RETURN(const Descriptor lock, WaitForLock(folder / "lock", {}));
  if (!fs::exists(folder / kOwnAuthority)) {
    const x509::Identity made = x509::NewAuthority();
    RETURN_IF_ERROR(WriteDurably(folder / kOwnKey, x509::Pem(made.key)));
    RETURN_IF_ERROR(WriteDurably(folder / kOwnAuthority, x509::Pem(made.certificate)));
    fs::permissions(folder / kOwnAuthority, fs::perms::group_read | fs::perms::others_read,
                    fs::perm_options::add);
  }
  x509::Identity authority{x509::ReadCertificates(folder / kOwnAuthority).front(),
                           x509::ReadKey(folder / kOwnKey)};
  if (x509::IsKeyOf(authority.key, authority.certificate)) return authority;
  return absl::DataLossError(
      "the key in " + folder.string() +
      " is not its certificate's; restore that folder, or remove it and make new tokens");
}

}  // namespace

absl::StatusOr<ServerCertificate> UseOwnCertificate(const std::string& database,
                                                    std::vector<std::string> hosts) {
  return Capture([&]() -> absl::StatusOr<ServerCertificate> {
    ASSIGN_OR_RETURN(const x509::Identity authority, OwnAuthority(FolderOf(database)));
    RemoveDurably(FolderOf(database) / kGivenAuthority);
    hosts.insert(hosts.end(), {kCoordinatorName, "localhost", "127.0.0.1", "::1"});
    const x509::Identity server = x509::NewServer(authority, hosts);
    return ServerCertificate{x509::Pem(server.certificate), x509::Pem(server.key)};
  });
}

absl::StatusOr<ServerCertificate> UseGivenCertificate(const std::string& database,
                                                      const GivenCertificate& given) {
  return Capture([&]() -> absl::StatusOr<ServerCertificate> {
    const std::vector<x509::Certificate> chain = x509::ReadCertificates(given.chain);
    const std::vector<x509::Certificate> authorities = x509::ReadCertificates(given.authority);
    const x509::Key key = x509::ReadKey(given.key);
    if (!x509::IsKeyOf(key, chain.front())) {
      return absl::InvalidArgumentError(given.key + " is not the key of the first certificate in " +
                                        given.chain + "; put the server's own first");
    }
    const auto root = Capture(
        [&]() -> absl::StatusOr<x509::Certificate> { return x509::RootOf(chain, authorities); });
    if (!root.ok()) {
      return absl::InvalidArgumentError(
          given.authority + " does not vouch for " + given.chain + " (" +
          std::string(root.status().message()) +
          "); give --tls-ca the root, and --tls-cert a current certificate with any intermediates");
    }
    RETURN_IF_ERROR(WriteDurably(FolderOf(database) / kGivenAuthority, x509::Pem(*root)));
    ServerCertificate server{.key = x509::Pem(key)};
    for (const x509::Certificate& certificate : chain) server.chain += x509::Pem(certificate);
    return server;
  });
}

absl::StatusOr<Trust> TrustOf(const std::string& database) {
  return Capture([&]() -> absl::StatusOr<Trust> {
    const fs::path given = FolderOf(database) / kGivenAuthority;
    if (fs::exists(given)) return Trust{x509::Der(x509::ReadCertificates(given).front()), false};
    ASSIGN_OR_RETURN(const x509::Identity authority, OwnAuthority(FolderOf(database)));
    return Trust{x509::Der(authority.certificate), true};
  });
}

}  // namespace ridgeline
