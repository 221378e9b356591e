#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <vector>

#include "coordinator/analysis/evidence.h"
#include "coordinator/analysis/pins.h"
#include "measure/statistics.h"

// How much longer one set of results takes than another, and how sure that is.
namespace ridgeline {

// B's latency over A's.
struct Ratio {
  enum class Basis {
    kMedians,
    kMeans,  // A side has no median.
    kTurns,  // The median of the rounds' ratios.
    kPins,   // Each side is first divided by its pin, round by round.
  };

  double value = 0;
  // 99% if the machine's drift cancels, and otherwise 95% with an allowance for it.
  std::optional<Interval> interval;
  Basis basis = Basis::kMedians;

  bool cancels_drift() const { return basis == Basis::kTurns || basis == Basis::kPins; }
};

// Good results of one case. At least one.
using Repeats = Rows;

// Of sides that took turns for eight rounds or more.
std::optional<Ratio> RatioInTurns(const std::vector<double>& log_ratios);

// By their turns with each other, if they had enough.
Ratio RatioOf(const Repeats& a, const Repeats& b, Evidence& evidence);

// Nothing if a side took no turns with a pin.
absl::StatusOr<std::optional<Ratio>> RatioByPins(const Repeats& a, const Repeats& b,
                                                 const Pins& pins, Evidence& evidence);

// The logarithm of a row's latency over its pin's, in each round. None if it has no pin.
absl::StatusOr<std::vector<double>> LogRatiosToPin(const ResultRow& row, const Pins& pins,
                                                   Evidence& evidence);

// The geometric mean of the repeats' medians, or with kMeans of their means.
double LatencyOf(const Repeats& repeats, Ratio::Basis basis);

// Tokens a second, from the mean latency.
double MeanRate(const ResultRow& row);

}  // namespace ridgeline
