#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

namespace ridgeline {

// Replaces the file whole or not at all, and returns once that would survive a power cut. Only its
// owner may read it. Missing folders are made.
absl::Status WriteDurably(const std::filesystem::path& file, std::string_view bytes);

absl::StatusOr<std::string> ReadWholeFile(const std::filesystem::path& file);

// Gives a finished file its name, and returns once both would survive a power cut.
absl::Status RenameDurably(const std::filesystem::path& from, const std::filesystem::path& to);

void RemoveDurably(const std::filesystem::path& file);

}  // namespace ridgeline
