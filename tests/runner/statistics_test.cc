#include "measure/statistics.h"

#include <gtest/gtest.h>

#include <cmath>

#include "measure/stopping_rule.h"
#include "model/split_mix.h"

namespace ridgeline {
namespace {

// 1, 2, … `count`, with `per_round` in each round.
std::vector<Sample> Ramp(int count, int per_round) {
  std::vector<Sample> samples(count);
  for (int i = 0; i < count; ++i) samples[i] = {i / per_round, i, i + 1.0};
  return samples;
}

// The share of seeded series with a true median of 0 whose interval holds it.
double Coverage(int length, double correlation) {
  constexpr int kSeries = 1000;
  SplitMix random(7);
  int covered = 0;
  for (int i = 0; i < kSeries; ++i) {
    std::vector<double> series;
    double value = 0;
    for (int step = -20; step < length; ++step) {
      value = correlation * value + random.NextSigned();
      if (step >= 0) series.push_back(value);
    }
    const Interval interval = *MedianInterval(series);
    covered += interval.low <= 0 && interval.high >= 0 ? 1 : 0;
  }
  return static_cast<double>(covered) / kSeries;
}

TEST(StatisticsTest, MatchesKnownValues) {
  const Summary summary = Summarize(Ramp(201, 1));
  EXPECT_EQ(summary.median, 101);
  EXPECT_EQ(summary.mean, 101);
  EXPECT_DOUBLE_EQ(*summary.p90, 181);
  EXPECT_DOUBLE_EQ(*summary.p99, 199);
  EXPECT_EQ(Median({4, 1, 3, 2}), 2.5);
}

TEST(StatisticsTest, GivesNoFigureFromTooFewSamples) {
  EXPECT_FALSE(Summarize(Ramp(19, 1)).p90);
  EXPECT_TRUE(Summarize(Ramp(20, 1)).p90);
  EXPECT_FALSE(Summarize(Ramp(199, 1)).p99);
  EXPECT_FALSE(Summarize(Ramp(500, 100)).interval) << "five rounds, however many runs";
  EXPECT_TRUE(Summarize(Ramp(6, 1)).interval);
}

TEST(StatisticsTest, IntervalsCoverTheMedianEvenOfCorrelatedRounds) {
  for (const int length : {6, 7, 8, 9, 10, 12, 20, 50})
    EXPECT_GT(Coverage(length, 0), 0.935) << length;
  EXPECT_LT(Coverage(100, 0), 0.99);
  EXPECT_GT(Coverage(50, 0.6), 0.925);
}

TEST(StoppingRuleTest, StopsOnceTheMedianIsSure) {
  StoppingRule rule({});
  for (int64_t round = 0; round < 6; ++round) {
    EXPECT_FALSE(rule.Done());
    rule.AddRound(std::vector<Sample>{{round, 0, 0.01 + 1e-5 * round}}, 0.01);
  }
  EXPECT_TRUE(rule.Done());
}

TEST(StoppingRuleTest, StopsAtMaxSecondsButNotBeforeMinRuns) {
  const auto rounds_taken = [](double seconds_a_round) {
    StoppingRule rule({});
    while (!rule.Done()) {
      rule.AddRound(std::vector<Sample>{{rule.rounds(), 0, 1.0 + rule.rounds() % 3}},
                    seconds_a_round);
    }
    return rule.rounds();
  };
  EXPECT_EQ(rounds_taken(0.5), 10);
  EXPECT_EQ(rounds_taken(60), 6);
}

TEST(StoppingRuleTest, WarmsUpUntilRunsStopGettingFaster) {
  const auto warm = [](const std::vector<double>& seconds) { return IsWarm({}, seconds); };
  EXPECT_FALSE(warm({}));
  EXPECT_FALSE(warm({0.05, 0.04, 0.03, 0.02}));
  EXPECT_FALSE(warm({0.05, 0.02, 0.02, 0.02}));
  EXPECT_TRUE(warm({0.05, 0.02, 0.02, 0.021, 0.02}));
  EXPECT_TRUE(warm({3})) << "one long run uses up the warm-up's share";
  EXPECT_TRUE(IsWarm({.warmup = 0}, {}));
}

}  // namespace
}  // namespace ridgeline
