#pragma once

#include <string>
#include <string_view>
#include <vector>

// Keeps keys and passwords out of what is stored, logged or shown.
namespace ridgeline {

// Of a flag or a variable, such as --api-key or HF_TOKEN.
bool NamesASecret(std::string_view name);

// Masks the values of such flags and variables, passwords in URLs, and what has a key's form. A
// word may be a script for a shell. Returns what it has masked.
std::vector<std::string> MaskSecrets(std::vector<std::string>& words);

// Masks them wherever they stand, but for those that are too short to tell from other words.
std::string WithoutSecrets(std::string text, std::vector<std::string> secrets);

// At most so many bytes of the start. It ends between words, as a secret cut in two is missed.
std::string_view WholeWords(std::string_view text, size_t bytes);

// Masks an engine's declaration, which is JSON as results store it. Returns what it has masked.
std::vector<std::string> MaskDeclaration(std::string& declaration);

// What an engine with those secrets said, which may also hold a key that nobody declared.
std::string MaskedError(std::string error, const std::vector<std::string>& secrets);

}  // namespace ridgeline
