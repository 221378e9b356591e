#pragma once

#include <string>

namespace ridgeline {

// A column's name as a paper would have it, with its unit: "Latency mean (s)". What is no name of
// lower-case words stays as it is.
std::string TitleOf(const std::string& column);

}  // namespace ridgeline
