#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ridgeline {

using Token = int32_t;

inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kVocabFile = "vocab.json";
inline constexpr const char* kMergesFile = "merges.txt";
// Beside the last two, either may list added tokens.
inline constexpr const char* kAddedTokensFile = "added_tokens.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";

// GPT-2's byte-level byte-pair encoding. Thread-safe.
class Tokenizer {
 public:
  // Whether the folder has tokenizer.json, or vocab.json and merges.txt.
  static bool IsIn(const std::filesystem::path& folder);

  // Throws Error if the files are missing or damaged, or describe any other encoding.
  explicit Tokenizer(const std::filesystem::path& folder);

  // Throws Error unless `text` is UTF-8. `<|endoftext|>` and other added tokens stay whole.
  std::vector<Token> Encode(std::string_view text) const;

  // The tokens' bytes, which may end inside a character. Ids past the vocabulary give nothing.
  std::string Decode(std::span<const Token> tokens) const;

 private:
  void ReadTokenizerJson(const std::filesystem::path& file);
  void ReadVocabAndMerges(const std::filesystem::path& folder);
  void EncodeWord(std::string_view word, std::vector<Token>& tokens) const;

  // Pieces are spelled as in the files, with a printable character for each byte.
  std::unordered_map<std::string, Token> ids_;
  std::unordered_map<Token, std::string> pieces_;
  std::unordered_map<std::string, size_t> merge_ranks_;  // By "left right".
  std::vector<std::pair<std::string, Token>> added_;
};

}  // namespace ridgeline
