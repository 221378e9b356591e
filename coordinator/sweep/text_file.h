#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace ridgeline {

inline constexpr size_t kMaxSweepFileBytes = 1 << 20;

// Turns a file's bytes, in UTF-8 or UTF-16 with any line endings, into UTF-8 with "\n" and no
// byte-order mark. `name` is for messages.
absl::StatusOr<std::string> DecodeText(std::string_view bytes, const std::string& name);

// The same, within a sweep file's limit.
absl::StatusOr<std::string> DecodeSweepText(std::string_view bytes, const std::string& name);

// Reads and decodes a sweep file. "-" is standard input.
absl::StatusOr<std::string> ReadSweepText(const std::string& path);

}  // namespace ridgeline
