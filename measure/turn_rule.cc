#include "measure/turn_rule.h"

#include <algorithm>
#include <vector>

#include "measure/statistics.h"
#include "measure/stopping_rule.h"

namespace ridgeline {
namespace {

class LoneRule : public TurnRule {
 public:
  explicit LoneRule(const Sampling& sampling) : rule_(sampling) {}

  int64_t RunsInNextTurn(size_t, double run_seconds) const override {
    return rule_.RunsInNextRound(run_seconds);
  }
  void AddTurn(size_t, std::span<const Sample> samples, double seconds) override {
    rule_.AddRound(samples, seconds);
  }
  void Drop(size_t) override {}
  bool EndRound() override { return true; }
  bool IsDone(size_t) const override { return rule_.Done(); }
  double Progress(size_t) const override { return rule_.Progress(); }

 private:
  StoppingRule rule_;
};

class PairedRule : public TurnRule {
 public:
  PairedRule(const Sampling& sampling, size_t setups) : sampling_(sampling), setups_(setups) {}

  int64_t RunsInNextTurn(size_t setup, double run_seconds) const override {
    const int64_t taken = std::ssize(setups_[setup].samples);
    if (sampling_.runs) return (*sampling_.runs - taken) / (LeastRounds() - rounds_);
    if (rounds_ > 0) return taken / rounds_;
    // Every turn costs a cooldown, so they stay few.
    if (Cools()) return StoppingRule(sampling_).RunsInNextRound(run_seconds);
    if (run_seconds <= 0 || run_seconds >= kShortRunSeconds) return 1;
    return static_cast<int64_t>(std::clamp(kTurnSeconds / run_seconds, 2.0, 10.0));
  }

  void AddTurn(size_t setup, std::span<const Sample> samples, double seconds) override {
    Tally& own = setups_[setup];
    own.samples.insert(own.samples.end(), samples.begin(), samples.end());
    own.seconds += seconds;
    own.seconds_in_visit += seconds;
  }

  void Drop(size_t setup) override { setups_[setup].done = true; }

  bool EndRound() override {
    ++rounds_;
    ++rounds_in_visit_;
    const std::vector<Tally*> before = Unfinished();
    if (rounds_ >= LeastRounds()) Finish(before);
    const bool goes_on =
        Unfinished() == before && !Cools() && rounds_in_visit_ < RoundsInVisit() &&
        std::ranges::all_of(
            setups_,
            [&](const Tally& setup) {
              return setup.seconds_in_visit < sampling_.max_seconds / kRoundsInBudget;
            });
    if (goes_on) return false;
    ++visits_;
    rounds_in_visit_ = 0;
    for (Tally& setup : setups_) setup.seconds_in_visit = 0;
    return true;
  }

  bool IsDone(size_t setup) const override { return setups_[setup].done; }

  double Progress(size_t setup) const override {
    const double of_rounds = std::min(1.0, static_cast<double>(rounds_) / LeastRounds());
    if (setups_[setup].done) return 1;
    return sampling_.runs ? of_rounds : std::min(of_rounds, Spent(setups_[setup]));
  }

 private:
  struct Tally {
    std::vector<Sample> samples;
    double seconds = 0;
    double seconds_in_visit = 0;
    bool done = false;
  };

  // A shared machine's speed holds for about this long.
  static constexpr double kTurnSeconds = 0.03;
  static constexpr int64_t kMostRoundsInVisit = 25;
  static constexpr int64_t kMostFixedRounds = 200;
  static constexpr int64_t kRoundsForARatio = 8;

  bool Cools() const { return sampling_.cooldown_seconds > 0; }

  int64_t LeastRounds() const {
    if (sampling_.runs) return std::min(*sampling_.runs, Cools() ? kFixedRounds : kMostFixedRounds);
    // A sweep that asks for fewer than the default wants no intervals.
    return sampling_.min_runs < Sampling().min_runs
               ? sampling_.min_runs
               : std::max(sampling_.min_runs, kRoundsForARatio);
  }

  int64_t RoundsInVisit() const {
    return sampling_.runs ? LeastRounds() / kFixedRounds : kMostRoundsInVisit;
  }

  double Spent(const Tally& setup) const {
    return std::max({setup.seconds / sampling_.max_seconds,
                     static_cast<double>(setup.samples.size()) / (kMaxRounds * kMaxRunsPerRound),
                     Cools() ? static_cast<double>(rounds_) / kMaxRounds : 0});
  }

  std::vector<Tally*> Unfinished() {
    std::vector<Tally*> unfinished;
    for (Tally& setup : setups_) {
      if (!setup.done) unfinished.push_back(&setup);
    }
    return unfinished;
  }

  void Finish(const std::vector<Tally*>& setups) {
    const auto lacks_samples = [&](const Tally* setup) {
      return std::ssize(setup->samples) < sampling_.least_samples;
    };
    if (!sampling_.runs && std::ranges::any_of(setups, lacks_samples)) return;
    const bool all = sampling_.runs || HaveBeenSure(setups);
    for (Tally* setup : setups) setup->done = all || Spent(*setup) >= 1;
    // Alone it would add nothing to a ratio, and its median would be of other moments.
    if (const std::vector<Tally*> left = Unfinished(); left.size() == 1 && setups.size() > 1)
      left.front()->done = true;
  }

  // Whoever looks after every round will at some time see a narrow interval by chance. So the looks
  // grow a quarter apart, two in a row must agree, and none asks where the ratio lies.
  bool HaveBeenSure(const std::vector<Tally*>& setups) {
    if (visits_ + 1 < sampling_.min_runs || rounds_ < next_look_) return false;
    next_look_ = rounds_ + (rounds_ + 3) / 4;
    const bool sure = AreSure(setups);
    return std::exchange(were_sure_, sure) && sure;
  }

  bool AreSure(const std::vector<Tally*>& setups) const {
    std::vector<Rounds> earlier;
    for (const Tally* setup : setups) {
      if (RelativeError(Summarize(setup->samples)).value_or(1) > sampling_.target_error)
        return false;
      Rounds own = RoundMedians(setup->samples);
      for (const Rounds& other : earlier) {
        const auto interval = MedianInterval(LogRatios(other, own), Confidence::k99);
        if (!interval || (interval->high - interval->low) / 2 > sampling_.target_error)
          return false;
      }
      earlier.push_back(std::move(own));
    }
    return true;
  }

  Sampling sampling_;
  std::vector<Tally> setups_;
  int64_t rounds_ = 0;
  int64_t rounds_in_visit_ = 0;
  int64_t visits_ = 0;
  int64_t next_look_ = 0;
  bool were_sure_ = false;
};

}  // namespace

std::unique_ptr<TurnRule> NewTurnRule(const Sampling& sampling, size_t setups) {
  if (setups == 1) return std::make_unique<LoneRule>(sampling);
  return std::make_unique<PairedRule>(sampling, setups);
}

}  // namespace ridgeline
