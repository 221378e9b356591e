#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

// All are in lower-case hexadecimal.
namespace ridgeline {

absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& file);

inline constexpr uintmax_t kMostBytesHashedWhole = uintmax_t{2} << 30;

// The file's SHA-256 or, past that size, one of its size and of blocks from all over it. It is kept
// in the folder `cache` until the file changes.
absl::StatusOr<std::string> RememberedChecksum(const std::filesystem::path& file,
                                               const std::filesystem::path& cache);

// The id that Git gives the file's content. The Hub uses it for small files.
absl::StatusOr<std::string> GitBlobId(const std::filesystem::path& file);

// Whether `text` is that many hexadecimal digits.
bool IsHex(std::string_view text, size_t digits);

}  // namespace ridgeline
