#pragma once

#include <string>

namespace ridgeline {

// For --version, each after a line break: the coordinator's libraries, and the engines of the agent
// that an embedded `submit` would start.
std::string LibraryAndEngineLines();

}  // namespace ridgeline
