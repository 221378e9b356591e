#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/ratios.h"
#include "coordinator/tuning/posterior.h"

// Finds the fastest settings, and proves the gain. It runs nothing and prints nothing by itself.
namespace ridgeline {

// With neither, the choice was not run.
struct Timing {
  Rounds run_seconds;
  std::string failure;
};

struct Confirmation {
  std::optional<Ratio> speedup;  // The default's time over the winner's, if both gave one.
  std::string failure;           // The winner's.
};

class Trials {
 public:
  virtual ~Trials() = default;

  // The choices take turns. It gives up once `until` seconds are spent in all.
  virtual absl::StatusOr<std::vector<Timing>> Time(const std::vector<Choice>& choices,
                                                   int64_t rounds, double until) = 0;
  // From runs of their own.
  virtual absl::StatusOr<Confirmation> Compare(const Choice& winner, int64_t rounds) = 0;

  virtual double SecondsSpent() const = 0;
  virtual bool IsInterrupted() const = 0;
};

struct SearchSpace {
  std::vector<Choice> choices;  // The default is first.
  double seconds = 0;           // For all of it, with what is spent already.
  // Of the default.
  double run_seconds = 0;
  double start_seconds = 0;
  std::optional<double> roof_fraction;
};

struct Tuned {
  enum class Ending { kSettled, kNearRoof, kOutOfTime, kInterrupted };

  Choice best;
  Ending ending = Ending::kSettled;
  std::optional<double> speedup;  // Both are from the fresh runs alone.
  std::optional<Interval> interval;
  std::string_view verdict = "unclear";  // Or "faster", or "same".
  int64_t tried = 0;
  std::map<Choice, std::string> failures;
  // For each knob that surely matters, how many times as long its worst value takes as its best.
  std::map<size_t, double> effects;
};

absl::StatusOr<Tuned> SearchSettings(const SearchSpace& space, Trials& trials);

}  // namespace ridgeline
