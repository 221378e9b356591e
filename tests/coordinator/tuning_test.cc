#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <ranges>

#include "coordinator/tuning/settings_search.h"
#include "coordinator/tuning/splits.h"
#include "coordinator/tuning/user_search.h"

namespace ridgeline {
namespace {

// An engine on a shared machine, whose speed moves by up to a third for seconds at a time. Besides,
// runs scatter by 4%, one in twenty is far slower, and each process has its own luck.
class SimulatedTrials : public Trials {
 public:
  SimulatedTrials(uint64_t seed, const std::vector<size_t>& sizes, double effect) : random_(seed) {
    space.choices = {{}};
    for (const size_t size : sizes) {
      for (const Choice& before : std::exchange(space.choices, {})) {
        for (size_t value = 0; value < size; ++value)
          space.choices.emplace_back(before).push_back(value);
      }
    }
    std::map<std::pair<size_t, size_t>, double> effects;
    for (const Choice& choice : space.choices) {
      double logarithm = Normal(effect / 4);  // Settings interact.
      for (size_t knob = 0; knob < choice.size(); ++knob)
        logarithm += effects.try_emplace({knob, choice[knob]}, Normal(effect)).first->second;
      truth[choice] = space.run_seconds * std::exp(logarithm);
    }
  }

  absl::StatusOr<std::vector<Timing>> Time(const std::vector<Choice>& choices, int64_t rounds,
                                           double) override {
    std::vector<Timing> timings(choices.size());
    std::vector<double> paces;
    for (const Choice& choice : choices) {
      now_ += space.start_seconds + truth.at(choice);
      paces.push_back(truth.at(choice) * std::exp(Normal(0.004)));
    }
    for (int64_t round = 0; round < rounds; ++round) {
      for (size_t i = 0; i < choices.size(); ++i) {
        if (paces[i] == 0) timings[i].failure = "it crashed";
        if (paces[i] > 0) timings[i].run_seconds[round] = RunOnce(paces[i]);
      }
    }
    return timings;
  }

  absl::StatusOr<Confirmation> Compare(const Choice& winner, int64_t rounds) override {
    if (winner_crashes_later) return Confirmation{.failure = "it crashed"};
    const std::vector<Timing> sides = *Time({winner, space.choices.front()}, rounds, 0);
    return Confirmation{RatioInTurns(LogRatios(sides[0].run_seconds, sides[1].run_seconds))};
  }

  double SecondsSpent() const override { return now_; }
  bool IsInterrupted() const override { return now_ > interrupted_at; }

  double Fastest() const { return std::ranges::min(truth | std::views::values); }

  SearchSpace space{.seconds = 300, .run_seconds = 0.1, .start_seconds = 0.4};
  std::map<Choice, double> truth;  // 0 for one that crashes.
  double interrupted_at = INFINITY;
  bool winner_crashes_later = false;

 private:
  double Normal(double deviation) { return deviation * std::normal_distribution()(random_); }
  double Uniform() { return std::uniform_real_distribution()(random_); }

  double RunOnce(double pace) {
    if (now_ > spell_ends_at_) {
      spell_ends_at_ = now_ + std::exponential_distribution(1 / 4.0)(random_);
      slowness_ = 1 + std::pow(Uniform(), 2) / 3;
    }
    const double seconds =
        pace * slowness_ * std::exp(Normal(0.04)) * (Uniform() < 0.05 ? 1 + Uniform() / 2 : 1);
    now_ += seconds;
    return seconds;
  }

  std::mt19937_64 random_;
  double now_ = 0;
  double slowness_ = 1;
  double spell_ends_at_ = -1;
};

constexpr int kSimulations = 200;

TEST(SettingsSearchTest, EndsNearTheBestWithAnIntervalThatHoldsTheGain) {
  for (const std::vector<size_t>& sizes : {std::vector<size_t>{2, 6, 4}, {48}}) {
    int near = 0;
    int held = 0;
    double seconds = 0;
    for (int seed = 0; seed < kSimulations; ++seed) {
      SimulatedTrials trials(seed, sizes, 0.1);
      const Tuned tuned = *SearchSettings(trials.space, trials);
      const double gain = trials.truth[trials.space.choices.front()] / trials.truth[tuned.best];
      near += trials.truth[tuned.best] <= 1.02 * trials.Fastest() ? 1 : 0;
      held += tuned.interval && tuned.interval->low <= gain && gain <= tuned.interval->high ? 1 : 0;
      seconds += trials.SecondsSpent() / kSimulations;
    }
    std::cout << near << " near the best, " << held << " held, in " << seconds << " s each\n";
    EXPECT_GE(near, 0.95 * kSimulations);
    EXPECT_GE(held, 0.95 * kSimulations);
  }
}

TEST(SettingsSearchTest, ClaimsNoGainWhereAllAreAlike) {
  int claims = 0;
  for (int seed = 0; seed < kSimulations; ++seed) {
    SimulatedTrials trials(seed, {2, 6, 4}, 0);
    claims += SearchSettings(trials.space, trials)->verdict == "faster" ? 1 : 0;
  }
  std::cout << claims << " claims\n";
  EXPECT_LE(claims, 0.01 * kSimulations);
}

TEST(SettingsSearchTest, EndsInTime) {
  for (const double seconds : {1, 5, 10, 20, 40}) {
    SimulatedTrials trials(1, {2, 6, 4}, 0.1);
    trials.space.seconds = seconds;
    ASSERT_TRUE(SearchSettings(trials.space, trials).ok());
    EXPECT_LE(trials.SecondsSpent(), seconds);
  }
}

TEST(SettingsSearchTest, GoesOnWithoutAValueThatCrashes) {
  SimulatedTrials trials(1, {3, 3}, 0);
  for (auto& [choice, seconds] : trials.truth)
    seconds = choice[0] == 1 ? 0 : choice[1] == 2 ? 0.05 : 0.1;
  const Tuned tuned = *SearchSettings(trials.space, trials);
  EXPECT_EQ(tuned.best[1], 2);
  EXPECT_EQ(tuned.verdict, "faster");
  EXPECT_THAT(tuned.failures, ::testing::ElementsAre(::testing::Pair(Choice{1, 0}, "it crashed")));
  EXPECT_THAT(tuned.effects, ::testing::ElementsAre(::testing::Key(1)));
}

TEST(SettingsSearchTest, KeepsTheDefaultIfTheWinnerCrashesWhenTimedAfresh) {
  SimulatedTrials trials(1, {2}, 0);
  trials.truth[{1}] /= 2;
  trials.winner_crashes_later = true;
  const Tuned tuned = *SearchSettings(trials.space, trials);
  EXPECT_EQ(tuned.best, Choice{0});
  EXPECT_EQ(tuned.verdict, "unclear");
  EXPECT_THAT(tuned.failures, ::testing::ElementsAre(::testing::Key(Choice{1})));
}

TEST(SettingsSearchTest, ConcludesNothingFromTrialsThatNeverRan) {
  struct : SimulatedTrials {
    using SimulatedTrials::SimulatedTrials;
    absl::StatusOr<std::vector<Timing>> Time(const std::vector<Choice>& choices, int64_t,
                                             double) override {
      return std::vector<Timing>(choices.size());
    }
  } trials(1, {3}, 0);
  EXPECT_EQ(SearchSettings(trials.space, trials)->verdict, "unclear");
}

TEST(SettingsSearchTest, StopsNearTheRoofOrWhenInterrupted) {
  SimulatedTrials at_roof(1, {48}, 0);
  at_roof.space.roof_fraction = 1.03;
  EXPECT_EQ(SearchSettings(at_roof.space, at_roof)->ending, Tuned::Ending::kNearRoof);

  SimulatedTrials stopped(1, {48}, 0.3);
  stopped.interrupted_at = 1;
  const Tuned tuned = *SearchSettings(stopped.space, stopped);
  EXPECT_NE(tuned.best, stopped.space.choices.front());
  EXPECT_EQ(tuned.verdict, "unclear");
  EXPECT_FALSE(tuned.speedup);
}

TEST(UserSearchTest, FindsEveryLimitAndConfirmsIt) {
  using enum UserSearch::Outcome;
  for (int64_t limit = 0; limit <= 70; ++limit) {
    // A short load can miss what a percentile would show.
    for (const int64_t overlooked : {0, 3}) {
      UserSearch search(64);
      std::map<int64_t, bool> confirmed = {{0, true}};
      int loads = 0;
      for (; const auto load = search.Next(); ++loads) {
        confirmed[load->users] = load->is_thorough;
        const bool breaks = load->users > limit + (load->is_thorough ? 0 : overlooked);
        search.Note(*load, breaks ? kBroken : load->is_thorough ? kKept : kLikely);
      }
      EXPECT_EQ(search.most_unbroken(), std::min<int64_t>(limit, 64));
      EXPECT_TRUE(confirmed[search.most_unbroken()]);
      EXPECT_LE(loads, limit == 23 ? 10 : 18);
    }
  }
}

TEST(SplitsTest, AreTheLargestThatFitWithTheirCaches) {
  Inventory inventory{.model = {.experts = 4}, .layers = 8};
  for (int64_t layer = 0; layer < 8; ++layer) {
    inventory.tensors.push_back({.name = "attn_q.weight", .layer = layer, .bytes = 10});
    inventory.tensors.push_back({.name = "ffn_up_exps.weight", .layer = layer, .bytes = 80});
    inventory.mixers.emplace(layer, Stage{.op = Operator::kAttention, .cached_numbers = 1});
  }
  inventory.tensors.push_back({.role = ListedTensor::Role::kTable, .bytes = 1000});
  inventory.tensors.push_back({.name = "output.weight", .layer = 8, .bytes = 50});
  const CacheSize cache{.positions = 5};
  using ::testing::ElementsAre;
  EXPECT_THAT(SplitsThatFit(inventory, cache, 850), ElementsAre(Split()));
  EXPECT_THAT(SplitsThatFit(inventory, cache, 450),
              ElementsAre(Split{5}, Split{4}, Split{.cpu_experts = 5}, Split{.cpu_experts = 6}));
  EXPECT_THAT(SplitsThatFit(inventory, cache, 100),
              ElementsAre(Split{1}, Split{3, 8}, Split{2, 8}));
  EXPECT_THAT(SplitsThatFit(inventory, cache, 40), ElementsAre());
}

}  // namespace
}  // namespace ridgeline
