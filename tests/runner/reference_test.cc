#include "model/reference.h"

#include <gtest/gtest.h>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "model/checkpoint.h"
#include "model/text/prompts.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/right_logits.h"
#include "tests/support/architectures.h"
#include "tests/support/files.h"

namespace ridgeline {
namespace {

TEST(ReferenceTest, MatchesTransformers) {
  const auto expected = nlohmann::json::parse(ReadBytes(SourcePath("tests/data/tiny-gpt2.json")));
  const auto weights = OpenCheckpoint(SourcePath("tests/data/tiny-gpt2"));
  std::vector<Token> tokens;
  for (const nlohmann::json& prompt : expected["prompts"]) {
    for (const nlohmann::json& token : prompt) tokens.push_back(token.get<Token>());
  }
  const size_t length = expected["prompts"][0].size();
  const std::vector<float> logits = ReferenceLogits(*weights, tokens, length);
  const auto columns = expected["columns"].get<std::vector<size_t>>();
  ASSERT_EQ(logits.size(), 2 * length * 331);
  for (size_t at = 0; at < tokens.size(); ++at) {
    for (size_t i = 0; i < columns.size(); ++i) {
      ASSERT_NEAR(logits[at * 331 + columns[i]],
                  expected["logits"][at / length][at % length][i].get<float>(), 2e-5);
    }
  }
}

TEST(ReferenceTest, IsCachedByDigestAndSurvivesADamagedCache) {
  const TempFolder cache;
  const auto logits = [&](uint64_t seed, const std::string& digest) {
    const auto weights = SeededTensors({1, 8, 2, 4, 32, 16, 64}, seed);
    return RightLogits(*weights, nullptr, cache.path(), digest).logits();
  };
  const std::vector<float> first = logits(1, "a");
  EXPECT_EQ(logits(2, "a"), first) << "the weights are not looked at again";
  EXPECT_NE(logits(2, "b"), first);
  std::string bytes = ReadBytes(cache.path() / "a");
  bytes.back() ^= 1;
  cache.Write("a", bytes);
  EXPECT_EQ(logits(1, "a"), first);
}

TEST(ReferenceTest, FollowsAnEnginesExpertsOnlyWhereScoresNearlyTie) {
  const Architecture shape = TinyOf("qwen3_moe");
  const auto weights = SeededTensors(shape, 0);
  const std::vector<Token> tokens = SyntheticPrompts(nullptr, shape.vocab, 1, 8);
  Routing theirs(shape, 1, 8);
  for (int64_t at = 0; at < 8; ++at) theirs.Set(0, 0, at, std::array{0, 1}.data());
  const auto logits = [&](double tie) {
    return ReferenceLogits(*weights, tokens, 8, {.follows = &theirs, .tie = tie});
  };
  EXPECT_NE(logits(100), logits(0));
  EXPECT_THAT(logits(0), ::testing::Pointwise(::testing::FloatNear(1e-6),
                                              ReferenceLogits(*weights, tokens, 8)));
}

}  // namespace
}  // namespace ridgeline
