#include "coordinator/tuning/settings_search.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "common/statistics/means.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

using enum Tuned::Ending;

constexpr int64_t kFirstRounds = 3;
constexpr size_t kWidestBatch = 16;
// Two processes with the same settings differ by up to this, however long they take turns.
constexpr double kProcessLuck = 0.015;

double MeanOfMiddle(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t cut = (values.size() + 1) / 4;
  return Mean(std::span(values).subspan(cut, values.size() - 2 * cut));
}

size_t ChangesIn(const Choice& choice) { return choice.size() - std::ranges::count(choice, 0); }

// How much faster than its base a choice can be expected to be, with no count of its being slower.
double ExpectedGain(const Posterior::Difference& difference) {
  const double z = -difference.mean / difference.deviation;
  return difference.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 +
                                 std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi));
}

class Search {
 public:
  Search(const SearchSpace& space, Trials& trials)
      : space_(space), trials_(trials), usual_(space.choices.front()), tuned_{.best = usual_} {}

  absl::StatusOr<Tuned> Run() {
    RETURN_IF_ERROR(TrySingleChanges());
    RETURN_IF_ERROR(Race());
    tuned_.tried = std::ssize(run_seconds_) + std::ssize(tuned_.failures);
    if (posterior_) {
      DropIdleChanges();
      NoteEffects();
    }
    if (tuned_.ending != kInterrupted) RETURN_IF_ERROR(Confirm());
    if (trials_.IsInterrupted()) tuned_.ending = kInterrupted;
    return tuned_;
  }

 private:
  double CostOf(const Choice& choice, int64_t rounds) const {
    const auto known = run_seconds_.find(choice);
    const double run = known != run_seconds_.end() ? known->second : 1.5 * space_.run_seconds;
    return start_seconds_ + (rounds + 1) * run;
  }

  // The rest is kept for the confirmation.
  double SearchEnd() const {
    return space_.seconds -
           std::clamp(3 * CostOf(usual_, 16), 0.15 * space_.seconds, 0.4 * space_.seconds);
  }

  // Times the leader beside as many of the first rivals as there is time for, and removes those.
  absl::Status TimeBatch(std::vector<Choice>& rivals, size_t width, int64_t rounds) {
    const double start = trials_.SecondsSpent();
    std::vector<Choice> batch = {tuned_.best};
    double cost = CostOf(tuned_.best, rounds);
    while (!rivals.empty() && batch.size() < width &&
           start + 1.25 * (cost += CostOf(rivals.front(), rounds)) < SearchEnd()) {
      batch.push_back(rivals.front());
      rivals.erase(rivals.begin());
    }
    if (batch.size() == 1) {
      tuned_.ending = kOutOfTime;
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::vector<Timing> timings,
                     trials_.Time(batch, rounds, (SearchEnd() + space_.seconds) / 2));
    Learn(batch, timings);
    double overhead = trials_.SecondsSpent() - start;
    for (const Choice& choice : batch) overhead -= CostOf(choice, rounds) - start_seconds_;
    start_seconds_ = std::max(overhead / batch.size(), start_seconds_ / 2);
    if (trials_.IsInterrupted()) {
      tuned_.ending = kInterrupted;
    } else if (std::ranges::any_of(timings, [](const Timing& timing) {
                 return timing.run_seconds.empty() && timing.failure.empty();
               })) {
      tuned_.ending = kOutOfTime;
    } else if (IsNearRoof()) {
      tuned_.ending = kNearRoof;
    }
    return absl::OkStatus();
  }

  void Learn(const std::vector<Choice>& batch, const std::vector<Timing>& timings) {
    // Each choice's logarithms, about its own median.
    std::map<Choice, Rounds> deviations;
    std::map<int64_t, std::vector<double>> by_round;
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!timings[i].failure.empty()) tuned_.failures[batch[i]] = timings[i].failure;
      if (timings[i].run_seconds.empty()) continue;
      std::vector<double> seconds;
      for (const auto& [round, taken] : timings[i].run_seconds) seconds.push_back(taken);
      const double median = run_seconds_[batch[i]] = Median(seconds);
      for (const auto& [round, taken] : timings[i].run_seconds)
        by_round[round].push_back(deviations[batch[i]][round] = std::log(taken / median));
    }
    NoteNoise(deviations);
    for (const auto& [choice, own] : deviations) {
      std::vector<double> values;
      for (const auto& [round, value] : own)
        values.push_back(value - MeanOfMiddle(by_round[round]));
      observed_.push_back({choice, batches_, std::log(run_seconds_[choice]) + MeanOfMiddle(values),
                           1.3 * noise_ * noise_ / values.size() + std::pow(kProcessLuck / 4, 2)});
    }
    ++batches_;
    for (const auto& [choice, cause] : tuned_.failures) run_seconds_.erase(choice);
    if (observed_.empty()) return;
    posterior_.emplace(observed_);
    tuned_.best = usual_;
    double least = INFINITY;
    for (const auto& [choice, seconds] : run_seconds_) {
      const double mean = posterior_->Of(choice, usual_).mean;
      if (mean < least) std::tie(least, tuned_.best) = std::pair(mean, choice);
    }
  }

  // From how the difference of two choices changes between rounds, which has four runs' noise.
  void NoteNoise(const std::map<Choice, Rounds>& deviations) {
    const Rounds* before = nullptr;
    for (const auto& [choice, own] : deviations) {
      for (const auto& [round, value] : own) {
        if (before != nullptr && own.contains(round + 1) && before->contains(round) &&
            before->contains(round + 1))
          jumps_.push_back(
              std::abs(value - own.at(round + 1) - before->at(round) + before->at(round + 1)));
      }
      before = &own;
    }
    constexpr double kMedianOfHalfNormal = 0.6745;
    if (!jumps_.empty()) noise_ = Median(jumps_) / kMedianOfHalfNormal / 2;
  }

  bool IsNearRoof() const {
    if (!posterior_ || !space_.roof_fraction) return false;
    const auto [mean, deviation] = posterior_->Of(tuned_.best, usual_);
    const double surely = *space_.roof_fraction * std::exp(-mean - 2 * deviation);
    return surely >= 0.97 && surely <= 1.05;  // Beyond that, the roof is wrong.
  }

  absl::Status TrySingleChanges() {
    std::vector<Choice> singles;
    std::ranges::copy_if(space_.choices, std::back_inserter(singles),
                         [](const Choice& choice) { return ChangesIn(choice) == 1; });
    // If time runs out, each knob has had a value tried.
    std::ranges::stable_sort(singles, {},
                             [](const Choice& choice) { return std::ranges::max(choice); });
    while (!singles.empty() && tuned_.ending == kSettled)
      RETURN_IF_ERROR(TimeBatch(singles, kWidestBatch, kFirstRounds));
    return absl::OkStatus();
  }

  // Whether it has a value with which every try has failed.
  bool IsDoomed(const Choice& choice) const {
    for (size_t knob = 0; knob < choice.size(); ++knob) {
      const auto has_it = [&](const auto& entry) { return entry.first[knob] == choice[knob]; };
      if (std::ranges::any_of(tuned_.failures, has_it) &&
          std::ranges::none_of(run_seconds_, has_it))
        return true;
    }
    return tuned_.failures.contains(choice);
  }

  // Those that may well be over 1% faster than the leader, from the most promising.
  std::vector<Choice> Rivals() const {
    std::multimap<double, const Choice*, std::greater<>> by_promise;
    for (const Choice& choice : space_.choices) {
      if (choice == tuned_.best || IsDoomed(choice)) continue;
      const Posterior::Difference difference = posterior_->Of(choice, tuned_.best);
      if (difference.mean - 2.3 * difference.deviation < -0.01)
        by_promise.emplace(ExpectedGain(difference), &choice);
    }
    std::vector<Choice> rivals;
    for (const auto& [promise, choice] : by_promise) rivals.push_back(*choice);
    return rivals;
  }

  // Ever fewer choices get ever more rounds. Where many are alike, the end would never come.
  absl::Status Race() {
    constexpr int kFewestStages = 3;
    constexpr int kMostStages = 24;
    for (int stage = 0; stage < kMostStages && posterior_ && tuned_.ending == kSettled; ++stage) {
      std::vector<Choice> rivals = Rivals();
      const bool is_late = trials_.SecondsSpent() > kPatience * space_.seconds;
      if (rivals.empty() || (stage >= kFewestStages && is_late)) break;
      const bool explores = !run_seconds_.contains(rivals.front()) && stage > 0;
      const int64_t rounds = explores ? kFirstRounds : kFirstRounds << std::min((stage + 1) / 2, 2);
      RETURN_IF_ERROR(TimeBatch(rivals, 36 / rounds + 1, rounds));
    }
    return absl::OkStatus();
  }

  // A change that gains nothing would only puzzle whoever pastes the command.
  void DropIdleChanges() {
    const Choice leader = tuned_.best;
    for (const auto& [choice, seconds] : run_seconds_) {
      if (ChangesIn(choice) < ChangesIn(tuned_.best) && posterior_->Of(choice, leader).mean < 0.005)
        tuned_.best = choice;
    }
  }

  void NoteEffects() {
    for (const auto& [tried, seconds] : run_seconds_) {
      for (size_t knob = 0; knob < tried.size(); ++knob) {
        Choice other = tried;
        other[knob] = tuned_.best[knob];
        if (other == tried || !run_seconds_.contains(other)) continue;
        const auto [mean, deviation] = posterior_->Of(tried, other);
        if (mean > std::max(3.5 * deviation, 0.03))
          tuned_.effects[knob] = std::max(tuned_.effects[knob], std::exp(mean));
      }
    }
  }

  absl::Status Confirm() {
    const auto keep_default = [&](bool is_sure = true) {
      tuned_.best = usual_;
      tuned_.speedup = 1;
      tuned_.interval = {1, 1};
      tuned_.verdict = is_sure && tuned_.ending != kOutOfTime ? "same" : "unclear";
      return absl::OkStatus();
    };
    if (tuned_.best == usual_) return keep_default();
    // The count is settled beforehand, since whoever stops at a good moment finds a gain.
    const double left = 0.8 * (space_.seconds - trials_.SecondsSpent());
    int64_t rounds = std::clamp<int64_t>(std::llround(std::pow(noise_ / 0.01, 2)), 16, 32);
    while (rounds > 0 && CostOf(usual_, rounds) + CostOf(tuned_.best, rounds) > left) --rounds;
    if (rounds < 8) {
      tuned_.ending = kOutOfTime;
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const Confirmation fresh, trials_.Compare(tuned_.best, rounds));
    if (!fresh.failure.empty()) {
      tuned_.failures[tuned_.best] = fresh.failure;
      return keep_default(/*is_sure=*/false);
    }
    const std::optional<Ratio>& ratio = fresh.speedup;
    if (!ratio) return absl::OkStatus();
    tuned_.speedup = ratio->value;
    if (!ratio->interval) return absl::OkStatus();
    const Interval ends = {ratio->interval->low / (1 + kProcessLuck),
                           ratio->interval->high * (1 + kProcessLuck)};
    if (ratio->value < 1 + kProcessLuck / 2) return keep_default();
    tuned_.interval = ends;
    tuned_.verdict = ends.low > 1 ? "faster" : ends.high < 1.05 ? "same" : "unclear";
    return absl::OkStatus();
  }

  // The share of its time after which it races no longer than it must.
  static constexpr double kPatience = 0.12;

  const SearchSpace& space_;
  Trials& trials_;
  const Choice usual_;
  Tuned tuned_;
  double start_seconds_ = space_.start_seconds;
  std::map<Choice, double> run_seconds_;  // Of those that have run, and never failed.
  std::vector<Observed> observed_;
  size_t batches_ = 0;
  std::vector<double> jumps_;
  double noise_ = 0.05;  // The deviation of one run's logarithm.
  std::optional<Posterior> posterior_;
};

}  // namespace

absl::StatusOr<Tuned> SearchSettings(const SearchSpace& space, Trials& trials) {
  return Search(space, trials).Run();
}

}  // namespace ridgeline
