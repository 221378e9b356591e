#pragma once

#include <cstdint>
#include <filesystem>

// A folder of files that can be made again. Several processes may share it, so errors are ignored.
namespace ridgeline {

void MarkAsUsed(const std::filesystem::path& file);

// Removes the least recently used files until the rest take at most so many bytes. Returns the
// bytes that they do take.
int64_t TrimCache(const std::filesystem::path& folder, int64_t most_bytes);

}  // namespace ridgeline
