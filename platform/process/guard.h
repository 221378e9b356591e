#pragma once

#include <filesystem>

namespace ridgeline {

// Leaves a process behind that waits for this one to end, however that comes. It then kills all
// that this one has started, and removes the folder that this returns, a new one under `parent`.
// Call it before any thread starts. Throws Error.
std::filesystem::path StartGuard(const std::filesystem::path& parent);

}  // namespace ridgeline
