#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

namespace ridgeline {

// The tokenizer inside a GGUF file, as a tokenizer.json would describe it. Throws Error for a kind
// whose steps are not known, and nlohmann::json's exceptions for values of the wrong type.
nlohmann::json TokenizerInGguf(const std::filesystem::path& file);

}  // namespace ridgeline
