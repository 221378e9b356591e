#include "common/hub/file_checksums.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

#include <fstream>
#include <memory>

namespace ridgeline {
namespace {

std::string Digest(const EVP_MD* algorithm, std::string_view prefix, std::istream& stream) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), algorithm);
  EVP_DigestUpdate(context.get(), prefix.data(), prefix.size());
  std::string chunk(1 << 18, '\0');
  while (stream.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    EVP_DigestUpdate(context.get(), chunk.data(), stream.gcount());
  }
  std::string digest(EVP_MD_get_size(algorithm), '\0');
  EVP_DigestFinal(context.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return absl::BytesToHexString(digest);
}

absl::StatusOr<std::string> DigestOfFile(const EVP_MD* algorithm, std::string_view prefix,
                                         const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string digest = Digest(algorithm, prefix, stream);
  if (stream.eof()) return digest;
  return absl::FailedPreconditionError("cannot read " + file.string() + "; check its permissions");
}

}  // namespace

absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& file) {
  return DigestOfFile(EVP_sha256(), "", file);
}

absl::StatusOr<std::string> GitBlobId(const std::filesystem::path& file) {
  std::error_code ignored;  // Reading the file reports it.
  const std::string header = "blob " + std::to_string(std::filesystem::file_size(file, ignored));
  return DigestOfFile(EVP_sha1(), header + '\0', file);
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace ridgeline
