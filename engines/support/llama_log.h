#pragma once

#include <optional>
#include <string>
#include <vector>

// What llama-server's output tells. Most of it needs a verbosity of 4.
namespace ridgeline {

// The groups of each line that has a match.
std::vector<std::vector<std::string>> FindInLines(const std::string& text, const char* pattern);

// The vector instructions of this CPU that the build leaves unused, as "AVX2 and AVX-512". Nothing
// if the log does not tell.
std::optional<std::string> UnusedInstructions(const std::string& log);

}  // namespace ridgeline
