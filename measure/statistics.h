#pragma once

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

// A 95% interval for the median of a series in time order, from its ranks, so that no distribution
// is assumed. It widens when neighbours resemble each other. Fewer than 6 values give none: even
// their whole range is less sure than that.
std::optional<Interval> MedianInterval(const std::vector<double>& series);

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
