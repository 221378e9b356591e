#pragma once

#include <string>
#include <vector>

// What llama-server's output tells. Most of it needs a verbosity of 4.
namespace ridgeline {

// The groups of each line that has a match.
std::vector<std::vector<std::string>> FindInLines(const std::string& text, const char* pattern);

// Whether the build leaves vector instructions of this CPU unused.
bool LacksInstructions(const std::string& log);

}  // namespace ridgeline
