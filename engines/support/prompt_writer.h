#pragma once

#include <vector>

#include "measure/work.h"
#include "model/text/tokenizer.h"

namespace ridgeline {

// A model's vocabulary, as far as it is known.
struct KnownVocabulary {
  int64_t size = 256;       // Ids below this are in any model's.
  std::vector<Token> text;  // QualityText() in its tokens. Empty if nothing can tokenize it.
};

// Writes the prompts of one engine. A server remembers what it has been asked, in its cache of
// prefixes and in what it speculates from, so it never gets the same prompt twice.
class PromptWriter {
 public:
  // `tokenizer` may be null, and must outlive this otherwise.
  PromptWriter(const Tokenizer* tokenizer, KnownVocabulary vocabulary);

  // Those of Ridgeline's own engine, row after row.
  std::vector<Token> Usual(const Work& work) const;

  // Natural text, if there is any.
  std::vector<Token> Fresh(int64_t length) const;
  // The same, with a start that no other has had, in this sweep or an earlier one.
  std::vector<Token> Uncached(int64_t length) const;

  // Gives each token of the vocabulary in turn.
  void Change(Token& token) const { token = static_cast<Token>((token + 1) % vocabulary_.size); }

 private:
  const Tokenizer* tokenizer_;
  KnownVocabulary vocabulary_;
};

}  // namespace ridgeline
