#include "measure/stopping_rule.h"

#include <algorithm>
#include <numeric>

#include "measure/statistics.h"

namespace ridgeline {
namespace {

constexpr double kWarmupShare = 0.2;  // Of `max_seconds`, at most.

}  // namespace

bool IsWarm(const Sampling& sampling, std::span<const double> run_seconds) {
  if (sampling.warmup) return std::ssize(run_seconds) >= *sampling.warmup;
  if (run_seconds.empty()) return false;
  const double spent = std::accumulate(run_seconds.begin(), run_seconds.end(), 0.0);
  if (spent >= kWarmupShare * sampling.max_seconds) return true;
  constexpr size_t kRecent = 3;
  if (run_seconds.size() <= kRecent) return false;
  return std::ranges::min(run_seconds.last(kRecent)) >
         0.97 * std::ranges::min(run_seconds.first(run_seconds.size() - kRecent));
}

int64_t StoppingRule::FixedRounds() const { return std::min(*sampling_.runs, kFixedRounds); }

int64_t StoppingRule::RunsInNextRound(double run_seconds) const {
  if (sampling_.runs) return (*sampling_.runs - std::ssize(samples_)) / (FixedRounds() - rounds_);
  // Rounds stay equal, so that a fast spell does not supply more than its share of the samples.
  if (rounds_ > 0) return std::ssize(samples_) / rounds_;
  if (run_seconds <= 0) return 1;
  const double fitting = sampling_.max_seconds / kRoundsInBudget / run_seconds;
  return static_cast<int64_t>(std::clamp<double>(fitting, 1, kMaxRunsPerRound));
}

void StoppingRule::AddRound(std::span<const Sample> samples, double seconds) {
  samples_.insert(samples_.end(), samples.begin(), samples.end());
  seconds_ += seconds;
  ++rounds_;
  if (sampling_.runs) {
    done_ = rounds_ >= FixedRounds();
  } else if (rounds_ >= sampling_.min_runs && std::ssize(samples_) >= sampling_.least_samples) {
    const std::optional<double> error = RelativeError(Summarize(samples_));
    done_ = seconds_ >= sampling_.max_seconds || rounds_ >= kMaxRounds ||
            (error && *error <= sampling_.target_error);
  }
}

double StoppingRule::Progress() const {
  if (done_) return 1;
  const double rounds = rounds_;
  if (sampling_.runs) return rounds / FixedRounds();
  return std::min(rounds / sampling_.min_runs,
                  std::max(seconds_ / sampling_.max_seconds, rounds / kMaxRounds));
}

double ExpectedSeconds(const Sampling& sampling, double run_seconds) {
  const double warmup = sampling.warmup ? *sampling.warmup * run_seconds
                                        : std::clamp(kWarmupShare * sampling.max_seconds,
                                                     run_seconds, 4 * run_seconds);
  if (sampling.runs) {
    return warmup + *sampling.runs * run_seconds +
           std::min(*sampling.runs, kFixedRounds) * sampling.cooldown_seconds;
  }
  const double budget = std::min(sampling.max_seconds, kMaxRounds * kMaxRunsPerRound * run_seconds);
  return warmup +
         std::max(budget, std::max(sampling.min_runs, sampling.least_samples) * run_seconds) +
         kRoundsInBudget * sampling.cooldown_seconds;
}

}  // namespace ridgeline
