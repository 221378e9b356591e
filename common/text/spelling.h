#pragma once

#include <span>
#include <string>
#include <string_view>

namespace ridgeline {

// Whether `word` is within two keystrokes of `intended`, which is in lower case.
bool IsSlipFor(std::string_view word, std::string_view intended);

// The remedy for an unknown word: "did you mean 'x'?" if one is close, and the choices.
std::string SuggestSpelling(std::string_view word, std::span<const std::string_view> choices);

// The stored form of a precision, given another common spelling such as "Float32".
std::string CanonicalPrecision(std::string_view word);

}  // namespace ridgeline
