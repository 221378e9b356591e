#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace ridgeline {

// DecodeText, within a sweep file's limit.
absl::StatusOr<std::string> DecodeSweepText(std::string_view bytes, const std::string& name);

// Reads and decodes a sweep file. "-" is standard input.
absl::StatusOr<std::string> ReadSweepText(const std::string& path);

}  // namespace ridgeline
