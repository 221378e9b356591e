#include "common/hub/file_checksums.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <sys/stat.h>
#include <fstream>
#include <memory>
#include <utility>

#include "common/system/checksum.h"
#include "common/system/durable_file.h"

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

absl::Status Unreadable(const std::filesystem::path& file) {
  return absl::FailedPreconditionError("cannot read " + file.string() + "; check its permissions");
}

absl::StatusOr<std::string> DigestOfFile(const EVP_MD* algorithm, std::string_view prefix,
                                         const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string digest = Digest(algorithm, prefix, stream);
  if (stream.eof()) return digest;
  return Unreadable(file);
}

absl::StatusOr<std::string> ChecksumOfBlocks(const std::filesystem::path& file, int64_t size) {
  constexpr int64_t kBlocks = 1024;
  constexpr int64_t kBlockBytes = 16 << 10;
  std::ifstream stream(file, std::ios::binary);
  std::string taken = std::to_string(size);
  const auto take = [&](int64_t offset, int64_t count) {
    taken.resize(taken.size() + count);
    stream.seekg(offset).read(&taken[taken.size() - count], count);
  };
  take(0, 1 << 20);
  for (int64_t block = 1; block <= kBlocks; ++block)
    take((size - kBlockBytes) * block / kBlocks, kBlockBytes);
  if (!stream) return Unreadable(file);
  return Sha256(taken);
}

}  // namespace

absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& file) {
  return DigestOfFile(EVP_sha256(), "", file);
}

absl::StatusOr<std::string> RememberedChecksum(const std::filesystem::path& file,
                                               const std::filesystem::path& cache) {
  struct stat status = {};
  if (stat(file.c_str(), &status) != 0) return Unreadable(file);
  // No program can set the time of the last change back.
  const absl::Time changed = absl::TimeFromTimespec(status.st_ctim);
  const std::filesystem::path note =
      cache / Sha256(absl::StrCat(file.string(), " ", status.st_ino, " ", status.st_size, " ",
                                  absl::ToUnixNanos(changed)));
  if (auto known = ReadWholeFile(note); known.ok() && IsHex(*known, 64)) return known;
  // A second change within one tick of the file system's clock would not show.
  const bool has_settled = absl::Now() - changed > absl::Seconds(2);
  absl::StatusOr<std::string> checksum = std::cmp_greater(status.st_size, kMostBytesHashedWhole)
                                             ? ChecksumOfBlocks(file, status.st_size)
                                             : Sha256OfFile(file);
  if (checksum.ok() && has_settled) WriteDurably(note, *checksum).IgnoreError();
  return checksum;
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
