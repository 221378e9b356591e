#include "model/text/prompts.h"

#include <array>

#include "model/error.h"
#include "model/split_mix.h"

namespace ridgeline {
namespace {

std::string Sentence(SplitMix& random) {
  using Choices = std::array<const char*, 8>;
  constexpr Choices kSubjects = {"The surveyor", "A shepherd",  "Our guide",      "The old ranger",
                                 "Her brother",  "One climber", "The cook's son", "A geologist"};
  constexpr Choices kVerbs = {"crossed", "mapped", "photographed", "described",
                              "avoided", "found",  "measured",     "remembered"};
  constexpr Choices kObjects = {"the northern ridge",  "a frozen lake",      "the last bridge",
                                "three narrow passes", "an abandoned mine",  "the tree line",
                                "a field of boulders", "the eastern glacier"};
  constexpr Choices kEndings = {"before dawn",      "in heavy rain",   "without a rope",
                                "late that autumn", "twice in 1998",   "on the way home",
                                "despite the wind", "after a long day"};
  std::string sentence;
  for (const Choices& choices : {kSubjects, kVerbs, kObjects, kEndings}) {
    sentence.append(" ").append(choices[random.Next() % choices.size()]);
  }
  return sentence + ".";
}

}  // namespace

std::vector<Token> SyntheticPrompts(const Tokenizer* tokenizer, int64_t vocab, int64_t rows,
                                    int64_t length) {
  std::vector<Token> tokens;
  for (int64_t row = 0; row < rows; ++row) {
    SplitMix random(row);
    const size_t end = (row + 1) * length;
    while (tokens.size() < end) {
      if (tokenizer == nullptr) {
        tokens.push_back(static_cast<Token>(random.Next() % vocab));
      } else {
        const std::vector<Token> sentence = tokenizer->Encode(Sentence(random));
        tokens.insert(tokens.end(), sentence.begin(), sentence.end());
      }
    }
    tokens.resize(end);
  }
  CheckTokens(tokens, vocab);
  return tokens;
}

std::vector<Token> NaturalPrompts(const Tokenizer* tokenizer, int64_t vocab, int64_t rows,
                                  int64_t length) {
  if (tokenizer == nullptr) return SyntheticPrompts(tokenizer, vocab, rows, length);
  constexpr int64_t kRowsApart = 97;
  const std::vector<Token> text = tokenizer->Encode(QualityText());
  std::vector<Token> tokens(rows * length);
  for (int64_t i = 0; i < std::ssize(tokens); ++i)
    tokens[i] = text[(i / length * kRowsApart + i % length) % text.size()];
  CheckTokens(tokens, vocab);
  return tokens;
}

FoundTokenizer OpenTokenizer(const std::filesystem::path& folder, int64_t vocab) {
  constexpr int64_t kEnoughForEveryPhrase = 2048;
  try {
    auto tokenizer = std::make_unique<Tokenizer>(folder);
    SyntheticPrompts(tokenizer.get(), vocab, 1, kEnoughForEveryPhrase);
    return {std::move(tokenizer), ""};
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

std::string_view QualityText() {
  return
#include "quality.inc"
      ;
}

void CheckTokens(std::span<const Token> tokens, int64_t vocab) {
  for (const Token token : tokens) {
    if (token < 0 || token >= vocab) {
      throw Error(Fault::kInvalid, "token ", token, " is outside the model's vocabulary of ", vocab,
                  "; the tokenizer does not match the checkpoint");
    }
  }
}

}  // namespace ridgeline
