#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

// What a tokenizer.json has done to text before pairs merge. Whatever is not implemented throws an
// Error that names it, and is never passed over.
namespace ridgeline {

// Stretches of text, within each of which pairs may merge.
using Words = std::vector<std::string>;

struct TextSteps {
  // The normalizers and then the pre-tokenizers. Each is told whether its words start the text.
  std::vector<std::function<Words(Words, bool at_start)>> steps;
  bool normalizes = false;
  bool spells_bytes = false;  // They end with a printable character for each byte.
};

TextSteps ReadTextSteps(const nlohmann::json& normalizer, const nlohmann::json& pre_tokenizer);

// That spelling, and its reverse. A character that stands for no byte stays as it is.
std::string SpellBytes(std::string_view bytes);
std::string UnspellBytes(std::string_view spelled);

// Throws Error unless `text` is UTF-8.
std::vector<std::string_view> CharactersOf(std::string_view text);

std::string Replaced(std::string text, std::string_view from, std::string_view to);

// Throws Error unless the part lacks the setting, or has null or `known` there.
void RequireSetting(const nlohmann::json& part, const char* name, const nlohmann::json& known);

// SentencePiece's mark for a space.
inline constexpr std::string_view kSpaceMark = "▁";

}  // namespace ridgeline
