#include "measure/turn_rule.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "measure/statistics.h"

namespace ridgeline {
namespace {

struct Trial {
  Interval ratio;
  double seconds = 0;  // Of one side.
};

// Two sides of 20 ms, whose runs each vary by `noise`.
Trial RunTrial(const Sampling& sampling, double ratio, double noise, std::mt19937& random) {
  const std::unique_ptr<TurnRule> rule = NewTurnRule(sampling, 2);
  std::lognormal_distribution<double> slowness(0, noise);
  std::array<std::vector<Sample>, 2> all;
  Trial trial;
  for (int64_t round = 0; !rule->IsDone(0); ++round) {
    for (size_t side = 0; side < 2; ++side) {
      std::vector<Sample> samples(rule->RunsInNextTurn(side, 0.02));
      for (Sample& sample : samples)
        sample = {round, 0, 0.02 * slowness(random) * (side == 1 ? ratio : 1)};
      rule->AddTurn(side, samples, 0.02 * samples.size());
      all[side].insert(all[side].end(), samples.begin(), samples.end());
    }
    rule->EndRound();
  }
  EXPECT_TRUE(rule->IsDone(1));
  trial.ratio =
      *MedianInterval(LogRatios(RoundMedians(all[0]), RoundMedians(all[1])), Confidence::k99);
  trial.seconds = 0.02 * all[0].size();
  return trial;
}

TEST(TurnRuleTest, IsNotFooledByItsRepeatedLooks) {
  std::mt19937 random(1);
  int missed = 0;
  for (int i = 0; i < 400; ++i) {
    const Trial trial = RunTrial({.target_error = 0.02, .max_seconds = 4}, 1, 0.03, random);
    missed += trial.ratio.low > 0 || trial.ratio.high < 0 ? 1 : 0;
  }
  EXPECT_LE(missed, 8) << "a 99% interval misses 4 of 400";
}

TEST(TurnRuleTest, GoesOnUntilTheRatioIsSureOrTheTimeIsSpent) {
  std::mt19937 random(2);
  const Sampling sampling{.target_error = 0.02, .max_seconds = 20};
  const Trial sure = RunTrial(sampling, 1.3, 0.1, random);
  EXPECT_LE(sure.ratio.high - sure.ratio.low, 2 * 0.02);
  EXPECT_LT(sure.seconds, 0.9 * sampling.max_seconds);
  EXPECT_LT(RunTrial(sampling, 1.3, 0.002, random).seconds, sure.seconds);
  EXPECT_NEAR(RunTrial(sampling, 1, 0.5, random).seconds, 20, 0.1);
}

TEST(TurnRuleTest, TakesExactlyTheFixedRuns) {
  std::mt19937 random(3);
  for (const int64_t runs : {8, 23, 1001})
    EXPECT_DOUBLE_EQ(RunTrial({.runs = runs}, 1, 0.05, random).seconds, 0.02 * runs);
}

}  // namespace
}  // namespace ridgeline
