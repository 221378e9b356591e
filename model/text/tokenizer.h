#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>
#include "model/text/text_steps.h"

namespace ridgeline {

using Token = int32_t;

inline constexpr const char* kTokenizerFile = "tokenizer.json";
inline constexpr const char* kVocabFile = "vocab.json";
inline constexpr const char* kMergesFile = "merges.txt";
// Beside the last two, either may list added tokens.
inline constexpr const char* kAddedTokensFile = "added_tokens.json";
inline constexpr const char* kTokenizerConfigFile = "tokenizer_config.json";

// Byte-pair encoding as Hugging Face's files describe it: over bytes, as in GPT-2, Llama 3 and
// Qwen, or over characters with bytes to fall back on, as in Llama 2. Thread-safe.
class Tokenizer {
 public:
  // Whether the folder has tokenizer.json, or vocab.json and merges.txt. A GGUF file counts as one.
  static bool IsIn(const std::filesystem::path& folder);

  // Throws Error if the files are missing or damaged, or describe any other encoding.
  explicit Tokenizer(const std::filesystem::path& folder);

  // Throws Error unless `text` is UTF-8. `<|endoftext|>` and other added tokens stay whole.
  std::vector<Token> Encode(std::string_view text) const;

  // The same, after what the tokenizer starts a prompt with.
  std::vector<Token> EncodePrompt(std::string_view text) const;

  // The tokens' bytes, which may end inside a character. Ids past the vocabulary give nothing.
  std::string Decode(std::span<const Token> tokens) const;

 private:
  void ReadTokenizerJson(nlohmann::json json);
  void ReadVocabAndMerges(const std::filesystem::path& folder);
  void ReadPostProcessor(const nlohmann::json& part);
  void AddToken(const nlohmann::json& added, Token id);
  void EncodeWord(const std::string& word, std::vector<Token>& tokens) const;
  std::vector<std::string> Merged(std::vector<std::string> pieces) const;

  TextSteps text_steps_;
  bool takes_whole_words_ = false;  // One that is in the vocabulary needs no merging.
  // Pieces are spelled as in the files.
  std::unordered_map<std::string, Token> ids_;
  std::unordered_map<Token, std::string> pieces_;
  std::unordered_map<std::string, size_t> merge_ranks_;  // By "left right".
  std::vector<std::pair<std::string, Token>> added_;
  std::vector<Token> prompt_start_;
};

}  // namespace ridgeline
