#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace ridgeline {

inline constexpr size_t kMaxSmallFileBytes = 1 << 20;

// DecodeText, for a file that people write.
absl::StatusOr<std::string> DecodeSmallFile(std::string_view bytes, const std::string& name,
                                            size_t most_bytes = kMaxSmallFileBytes);

// Reads and decodes one. `kind` is as "a sweep file". "-" is standard input.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const char* kind,
                                          size_t most_bytes = kMaxSmallFileBytes);

}  // namespace ridgeline
