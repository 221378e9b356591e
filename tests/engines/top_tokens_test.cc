#include "engines/support/top_tokens.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ridgeline {
namespace {

// The likeliest 500 of logits that share `common` of their size with those of any other seed.
std::vector<std::vector<TopToken>> SeededOdds(Token vocab, double common, int seed) {
  std::mt19937 shared(0);
  std::mt19937 own(seed);
  std::normal_distribution<double> first;
  std::normal_distribution<double> second;
  std::vector<std::vector<TopToken>> lists(8);
  for (std::vector<TopToken>& list : lists) {
    for (Token id = 0; id < vocab; ++id)
      list.push_back({id, common * first(shared) + (1 - common) * second(own)});
    std::ranges::sort(list, std::greater(), &TopToken::log_probability);
    list.resize(std::min(vocab, 500));
  }
  return lists;
}

TEST(TopTokensTest, TellsNonsenseFromRoundingInAnyVocabulary) {
  for (const Token vocab : {256, 20'000}) {
    EXPECT_LT(ErrorBetween(SeededOdds(vocab, 0.9, 1), SeededOdds(vocab, 0.9, 2)), 0.6);
    EXPECT_GT(ErrorBetween(SeededOdds(vocab, 0, 1), SeededOdds(vocab, 0, 2)), 2);
  }
}

}  // namespace
}  // namespace ridgeline
