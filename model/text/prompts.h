#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "model/text/tokenizer.h"

namespace ridgeline {

struct FoundTokenizer {
  std::unique_ptr<Tokenizer> usable;
  std::string problem = "the model has no tokenizer";  // Why that is null.
};

// A checkpoint's tokenizer, if it can be read exactly and writes prompts for a model of `vocab`.
FoundTokenizer OpenTokenizer(const std::filesystem::path& folder, int64_t vocab);

// `rows` different prompts of `length` tokens, row after row, and the same on every machine. They
// are generated English sentences or, if `tokenizer` is null, seeded ids below `vocab`.
// Throws Error if the tokenizer gives an id that the model lacks.
std::vector<Token> SyntheticPrompts(const Tokenizer* tokenizer, int64_t vocab, int64_t rows,
                                    int64_t length);

// For work whose speed depends on what the text says: a prompt that ends in a stretch of `text`,
// which starts elsewhere in each row. Where that is too short, some of its tokens in a seeded order
// come first, so that no passage repeats. With no text, it is seeded ids.
std::vector<Token> NaturalPrompt(std::span<const Token> text, int64_t vocab, int64_t row,
                                 int64_t length);

// The first rows of those, of the text below.
std::vector<Token> NaturalPrompts(const Tokenizer* tokenizer, int64_t vocab, int64_t rows,
                                  int64_t length);

// The one fixed text on which perplexity is measured.
std::string_view QualityText();

// Throws Error if any token is outside a vocabulary of `vocab`.
void CheckTokens(std::span<const Token> tokens, int64_t vocab);

}  // namespace ridgeline
