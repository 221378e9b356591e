#include "measure/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ridgeline {
namespace {

// How much correlation between neighbours multiplies the variance of the sum of a series that is
// centred on 0, taking it as first-order autoregressive.
double NeighbourInflation(const std::vector<double>& series) {
  const double spread = std::inner_product(series.begin(), series.end(), series.begin(), 0.0);
  if (spread == 0) return 1;
  const double lagged = std::inner_product(series.begin() + 1, series.end(), series.begin(), 0.0);
  // The second term undoes the estimate's bias in a short series.
  const double correlation = std::clamp(lagged / spread + 1.0 / series.size(), 0.0, 0.9);
  return (1 + correlation) / (1 - correlation);
}

// The same for the median's rank. Short rounds resemble far more than their neighbours, which shows
// in how unevenly the low ones fall among twenty stretches of the series.
double VarianceInflation(const std::vector<double>& series, const std::vector<double>& sorted) {
  constexpr size_t kStretches = 20;
  std::vector<double> ranks(series.size());  // Centred on 0.
  std::vector<double> excess(kStretches);
  for (size_t i = 0; i < series.size(); ++i) {
    const auto equal = std::ranges::equal_range(sorted, series[i]);
    ranks[i] = (equal.begin() - sorted.begin()) - (sorted.end() - equal.end());
    excess[i * kStretches / series.size()] += std::clamp(ranks[i], -1.0, 1.0);
  }
  if (series.size() < 2 * kStretches) return NeighbourInflation(ranks);
  const double unevenness = std::inner_product(excess.begin(), excess.end(), excess.begin(), 0.0) /
                            series.size() * kStretches / (kStretches - 1);
  return std::max(NeighbourInflation(ranks), unevenness * NeighbourInflation(excess));
}

}  // namespace

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double rank = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], rank - below);
}

double Median(std::vector<double> values) { return Quantile(std::move(values), 0.5); }

Rounds RoundMedians(std::span<const Sample> samples) {
  Rounds medians;
  std::vector<double> round;
  for (size_t i = 0; i < samples.size(); ++i) {
    round.push_back(samples[i].latency_s);
    if (i + 1 == samples.size() || samples[i + 1].round != samples[i].round)
      medians[samples[i].round] = Median(std::exchange(round, {}));
  }
  return medians;
}

std::vector<double> LogRatios(const Rounds& a, const Rounds& b) {
  std::vector<double> ratios;
  for (const auto& [number, latency_s] : a) {
    if (const auto other = b.find(number); other != b.end())
      ratios.push_back(std::log(other->second / latency_s));
  }
  return ratios;
}

std::optional<Interval> MedianInterval(const std::vector<double>& series, Confidence confidence) {
  const bool surer = confidence == Confidence::k99;
  if (series.size() < (surer ? 8 : 6)) return std::nullopt;
  std::vector<double> sorted = series;
  std::ranges::sort(sorted);
  const double count = series.size();
  // The number of values below the true median is binomial; this is its normal approximation.
  const double reach =
      (surer ? 2.576 : 1.96) * std::sqrt(count * VarianceInflation(series, sorted)) / 2;
  const auto outside = static_cast<size_t>(std::max(0.0, count / 2 - reach - 0.5));
  return Interval{sorted[outside], sorted[sorted.size() - 1 - outside]};
}

Summary Summarize(std::span<const Sample> samples) {
  std::vector<double> latencies;
  for (const Sample& sample : samples) latencies.push_back(sample.latency_s);
  std::vector<double> rounds;
  for (const auto& [number, median] : RoundMedians(samples)) rounds.push_back(median);
  Summary summary{
      .median = Median(latencies),
      .mean = std::accumulate(latencies.begin(), latencies.end(), 0.0) / latencies.size(),
      .interval = MedianInterval(rounds)};
  if (std::ssize(latencies) >= kSamplesForP90) summary.p90 = Quantile(latencies, 0.90);
  if (std::ssize(latencies) >= kSamplesForP99) summary.p99 = Quantile(latencies, 0.99);
  if (summary.interval) {
    summary.interval->low = std::min(summary.interval->low, summary.median);
    summary.interval->high = std::max(summary.interval->high, summary.median);
  }
  return summary;
}

std::optional<double> RelativeError(const Summary& summary) {
  if (!summary.interval) return std::nullopt;
  return (summary.interval->high - summary.interval->low) / 2 / summary.median;
}

}  // namespace ridgeline
