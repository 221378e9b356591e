#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <string_view>

namespace ridgeline {

// Replaces the file whole or not at all, and returns once that would survive a power cut. Only its
// owner may read it. Missing folders are made.
absl::Status WriteDurably(const std::filesystem::path& file, std::string_view bytes);

void RemoveDurably(const std::filesystem::path& file);

}  // namespace ridgeline
