#pragma once

#include <filesystem>
#include <vector>

namespace ridgeline {

bool IsGgufName(const std::filesystem::path& path);

// Whether it has such a name, and is no folder.
bool IsGguf(const std::filesystem::path& path);

// The file itself or, for any part of a split one, all parts in order.
std::vector<std::filesystem::path> GgufParts(const std::filesystem::path& file);

}  // namespace ridgeline
