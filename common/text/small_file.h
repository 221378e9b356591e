#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace ridgeline {

// DecodeText, for a file that people write, which may have 1 MiB.
absl::StatusOr<std::string> DecodeSmallFile(std::string_view bytes, const std::string& name);

// Reads and decodes one. `kind` is as "a sweep file". "-" is standard input.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path, const char* kind);

}  // namespace ridgeline
