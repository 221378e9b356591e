#include "engines/support/text_prompts.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "model/error.h"
#include "model/text/prompts.h"

namespace ridgeline {
namespace {

uint64_t fresh_texts = std::random_device()();

// Takes a letter, which is one token in any vocabulary, off the number.
char LetterOf(uint64_t& digits) {
  constexpr std::string_view kLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  return kLetters[std::exchange(digits, digits / kLetters.size()) % kLetters.size()];
}

const std::vector<std::string_view>& NaturalWords() {
  static const std::vector<std::string_view> words =
      absl::StrSplit(QualityText(), absl::ByAnyChar(" \n"), absl::SkipEmpty());
  return words;
}

// Where words meet a template, the same words in another order may count a little less.
void RefuseIfCut(int64_t counted, int64_t least_expected) {
  if (constexpr int64_t kWobble = 2; counted + kWobble < least_expected)
    throw Error(Fault::kUnsupported, "the server counts ", counted,
                " tokens in a prompt of more, and so cuts it; give it a longer context");
}

}  // namespace

std::string FreshOpening() {
  uint64_t digits = ++fresh_texts;
  return {LetterOf(digits), ' ', LetterOf(digits), ' ', LetterOf(digits), ' '};
}

int64_t TextPrompts::TemplateTokens(const ServingTarget& target) {
  return std::max<int64_t>(target.Ask(Prompt::OfText("A")).prompt_tokens - 1, 0);
}

TextPrompts::TextPrompts(const ServingTarget& target, int64_t tokens, bool asks_for_answer) {
  constexpr int kMostProbes = 6;
  constexpr double kMostTokensInAWord = 8;
  // A chat model would otherwise end its answer after a few words.
  if (asks_for_answer && target.api.ways.chats && !target.api.ways.forces_length)
    ending_ = "\nContinue this text at great length.";
  const auto count = [&] { return target.Ask(Prompt::OfText(Fresh())).prompt_tokens; };
  const int64_t least = tokens_ = count();
  if (least >= tokens) return;
  // Some vocabularies take two tokens for the shortest word. Many words outweigh a count's wobble.
  padding_ = std::clamp<int64_t>((tokens - least) / 2, 1, 16);
  const int64_t in_padding = std::max<int64_t>(std::lround(1.0 * (count() - least) / padding_), 1);
  padding_ = 0;
  // From below, so that no probe passes the context.
  for (int probes = 0; probes < kMostProbes && 50 * (tokens - tokens_) > tokens; ++probes) {
    const int64_t words = std::ssize(words_);
    const double each =
        words > 0 ? std::max(1.0 * (tokens_ - least) / words, 1.0) : kMostTokensInAWord;
    const auto more = static_cast<int64_t>(std::max(0.95 * (tokens - tokens_) - 2, 0.0) / each);
    if (more < 1) break;
    Resize(words + more);
    const int64_t counted = count();
    RefuseIfCut(counted, tokens_ + more);
    if (counted > tokens) {
      Resize(words);
      break;
    }
    tokens_ = counted;
  }
  padding_ = (tokens - tokens_) / in_padding;
  if (padding_ == 0) return;
  RefuseIfCut(count(), tokens_ + padding_);
  tokens_ += padding_ * in_padding;
}

// Past the natural text, its words come in a seeded order, so that no passage repeats.
void TextPrompts::Resize(int64_t words) {
  const std::vector<std::string_view>& natural = NaturalWords();
  std::mt19937 random(1);
  words_.clear();
  for (size_t i = 0; std::cmp_less(i, words); ++i)
    words_.push_back(natural[i < natural.size() ? i : random() % natural.size()]);
}

std::string TextPrompts::Fresh() const {
  uint64_t digits = ++fresh_texts;
  std::mt19937_64 random(digits);
  std::vector<std::string_view> words = words_;
  const auto natural = static_cast<int64_t>(std::min(words.size(), NaturalWords().size()));
  if (natural > 0)
    std::rotate(words.begin(), words.begin() + random() % natural, words.begin() + natural);
  words.insert(words.end(), padding_, "a");
  std::reverse(words.begin() + natural, words.end());
  std::rotate(words.begin(), words.begin() + natural, words.end());  // It ends in natural text.
  for (size_t i = 0; i < std::min<size_t>(words.size() / 4, 3); ++i)
    std::swap(words[i], words[random() % (words.size() * 3 / 4)]);
  return LetterOf(digits) + std::string(words.empty() ? "" : " ") + absl::StrJoin(words, " ") +
         ending_;
}

}  // namespace ridgeline
