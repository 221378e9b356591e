#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace ridgeline {

// An environment variable, unless it is unset or empty.
std::optional<std::string> Env(const char* name);

// The user's folders, by the XDG base directory specification.
std::filesystem::path DataHome();
std::filesystem::path StateHome();
std::filesystem::path CacheHome();

// Replaces a leading "~/".
std::filesystem::path ExpandHome(const std::string& path);

// Where this program lies. Ridgeline's other programs lie beside it.
std::filesystem::path ProgramDirectory();

}  // namespace ridgeline
