#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "measure/sampling.h"

namespace ridgeline {

inline constexpr int64_t kFixedRounds = 10;    // That a fixed count of runs is spread over.
inline constexpr double kRoundsInBudget = 20;  // That `max_seconds` is cut into.
// These two bound the samples kept for a case whose runs take microseconds.
inline constexpr int64_t kMaxRunsPerRound = 50;
inline constexpr int64_t kMaxRounds = 100;
// A run this short would feel the caches that the previous turn left, so one goes untimed first.
inline constexpr double kShortRunSeconds = 0.1;

// Whether the untimed runs so far, given as seconds each, are warm-up enough: the fixed count, or
// else until three in a row bring no 3% gain on the best, within a fifth of `max_seconds`.
bool IsWarm(const Sampling& sampling, std::span<const double> run_seconds);

// Receives one case's samples round by round, and decides how many to take and when to stop.
class StoppingRule {
 public:
  explicit StoppingRule(const Sampling& sampling) : sampling_(sampling) {}

  // The timed runs of the next round, if one run takes about `run_seconds`.
  int64_t RunsInNextRound(double run_seconds) const;

  // `seconds` is all the time that the round took, its set-up included.
  void AddRound(std::span<const Sample> samples, double seconds);

  bool Done() const { return done_; }
  int64_t rounds() const { return rounds_; }
  // From 0 to 1, assuming that the case needs all the time that it may take.
  double Progress() const;

 private:
  int64_t FixedRounds() const;

  Sampling sampling_;
  std::vector<Sample> samples_;
  int64_t rounds_ = 0;
  double seconds_ = 0;
  bool done_ = false;
};

// About how long a case takes in all, if one run takes `run_seconds`.
double ExpectedSeconds(const Sampling& sampling, double run_seconds);

}  // namespace ridgeline
