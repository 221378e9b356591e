#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "measure/sampling.h"

namespace ridgeline {

// Interpolates between the two nearest ranks. `values` must not be empty.
double Quantile(std::vector<double> values, double fraction);
double Median(std::vector<double> values);

struct Interval {
  double low = 0;
  double high = 0;
};

enum class Confidence { k95, k99 };

// An interval for the median of a series in time order, from its ranks, so that no distribution is
// assumed. It widens when neighbours resemble each other. Fewer than 6 values give none at 95%, and
// fewer than 8 at 99%: even their whole range is less sure than that.
std::optional<Interval> MedianInterval(const std::vector<double>& series,
                                       Confidence confidence = Confidence::k95);

// Each round's median latency, by its number.
using Rounds = std::map<int64_t, double>;
Rounds RoundMedians(std::span<const Sample> samples);

// The logarithm of B's latency over A's, in each round that both took part in.
std::vector<double> LogRatios(const Rounds& a, const Rounds& b);

struct Summary {
  double median = 0;
  double mean = 0;
  // Each needs two samples beyond it: 20 and 200 in all.
  std::optional<double> p90;
  std::optional<double> p99;
  // From the rounds' medians, since the runs of one round are not independent.
  std::optional<Interval> interval;
};

// `samples` are in time order and not empty.
Summary Summarize(std::span<const Sample> samples);

// Half the interval's width, as a share of the median.
std::optional<double> RelativeError(const Summary& summary);

}  // namespace ridgeline
