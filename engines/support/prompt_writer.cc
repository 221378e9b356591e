#include "engines/support/prompt_writer.h"

#include <random>

#include "model/text/prompts.h"

namespace ridgeline {
namespace {

// A server outlives the cases that it is prepared for, so these count for the whole process.
int64_t fresh_prompts = 0;
int64_t uncached_prompts = std::random_device()();

}  // namespace

PromptWriter::PromptWriter(const Tokenizer* tokenizer, KnownVocabulary vocabulary)
    : tokenizer_(tokenizer), vocabulary_(std::move(vocabulary)) {
  if (tokenizer != nullptr) vocabulary_.text = tokenizer->Encode(QualityText());
}

std::vector<Token> PromptWriter::Usual(const Work& work) const {
  return SyntheticPrompts(tokenizer_, vocabulary_.size, work.batch_size, work.prompt_end());
}

std::vector<Token> PromptWriter::Fresh(int64_t length) const {
  return NaturalPrompt(vocabulary_.text, vocabulary_.size, fresh_prompts++, length);
}

std::vector<Token> PromptWriter::Uncached(int64_t length) const {
  int64_t digits = ++uncached_prompts;
  std::vector<Token> prompt = NaturalPrompt(vocabulary_.text, vocabulary_.size, digits, length);
  for (Token& token : std::span(prompt).first(std::min<int64_t>(length, 3))) {
    token = static_cast<Token>(digits % vocabulary_.size);
    digits /= vocabulary_.size;
  }
  return prompt;
}

}  // namespace ridgeline
