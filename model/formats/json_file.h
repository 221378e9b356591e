#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace ridgeline {

// Reads a text file of at most 64 MiB, without its byte-order mark. Throws Error.
std::string ReadTextFile(const std::filesystem::path& path);

// Parses a JSON object nested at most 32 deep. Throws an Error that names `origin` and the place.
nlohmann::json ParseJsonObject(std::string_view text, const std::string& origin);

nlohmann::json ReadJsonObject(const std::filesystem::path& path);

}  // namespace ridgeline
