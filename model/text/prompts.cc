#include "model/text/prompts.h"

#include <algorithm>
#include <array>
#include <numeric>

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

std::vector<Token> NaturalPrompt(std::span<const Token> text, int64_t vocab, int64_t row,
                                 int64_t length) {
  SplitMix random(row);
  std::vector<Token> tokens(length);
  for (Token& token : tokens)
    token = text.empty() ? static_cast<Token>(random.Next() % vocab)
                         : text[random.Next() % text.size()];
  const int64_t size = std::ssize(text);
  int64_t rows_apart = 97;
  while (size > 0 && std::gcd(rows_apart, size) > 1) ++rows_apart;
  // From row `size` on, every start has been used.
  const int64_t stretch = std::min(row < size ? length : (length + 1) / 2, size);
  for (int64_t i = 0; i < stretch; ++i)
    tokens[length - stretch + i] = text[(row * rows_apart + i) % size];
  CheckTokens(tokens, vocab);
  return tokens;
}

std::vector<Token> NaturalPrompts(const Tokenizer* tokenizer, int64_t vocab, int64_t rows,
                                  int64_t length) {
  const std::vector<Token> text =
      tokenizer != nullptr ? tokenizer->Encode(QualityText()) : std::vector<Token>();
  std::vector<Token> tokens;
  for (int64_t row = 0; row < rows; ++row)
    std::ranges::copy(NaturalPrompt(text, vocab, row, length), std::back_inserter(tokens));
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
