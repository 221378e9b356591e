#include "common/system/checksum.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

#include <cstdlib>

namespace ridgeline {

std::string Sha256(std::string_view bytes) {
  // Every call's token passes here, and looking the algorithm up takes longer than hashing it.
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::string digest(32, '\0');
  if (EVP_Digest(bytes.data(), bytes.size(), reinterpret_cast<unsigned char*>(digest.data()),
                 nullptr, algorithm, nullptr) != 1)
    std::abort();
  return absl::BytesToHexString(digest);
}

}  // namespace ridgeline
