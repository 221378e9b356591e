#include "measure/statistics.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ridgeline {
namespace {

// How much correlation between neighbours multiplies the variance of the median's rank, taking the
// series of ranks as first-order autoregressive.
double VarianceInflation(const std::vector<double>& series) {
  std::vector<double> ranks;  // Centred on 0.
  ranks.reserve(series.size());
  for (const double value : series) {
    ranks.push_back(std::ranges::count_if(series, [&](double other) { return other < value; }) -
                    std::ranges::count_if(series, [&](double other) { return other > value; }));
  }
  const double spread = std::inner_product(ranks.begin(), ranks.end(), ranks.begin(), 0.0);
  if (spread == 0) return 1;
  const double lagged = std::inner_product(ranks.begin() + 1, ranks.end(), ranks.begin(), 0.0);
  // The second term undoes the estimate's bias in a short series.
  const double correlation = std::clamp(lagged / spread + 1.0 / series.size(), 0.0, 0.9);
  return (1 + correlation) / (1 - correlation);
}

std::vector<double> RoundMedians(std::span<const Sample> samples) {
  std::vector<double> medians;
  std::vector<double> round;
  for (size_t i = 0; i < samples.size(); ++i) {
    round.push_back(samples[i].latency_s);
    if (i + 1 == samples.size() || samples[i + 1].round != samples[i].round) {
      medians.push_back(Median(round));
      round.clear();
    }
  }
  return medians;
}

}  // namespace

double Quantile(std::vector<double> values, double fraction) {
  std::ranges::sort(values);
  const double rank = fraction * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], rank - below);
}

double Median(std::vector<double> values) { return Quantile(std::move(values), 0.5); }

std::optional<Interval> MedianInterval(const std::vector<double>& series) {
  constexpr size_t kFewest = 6;
  if (series.size() < kFewest) return std::nullopt;
  const double count = series.size();
  // The number of values below the true median is binomial; this is its normal approximation.
  const double reach = 1.96 * std::sqrt(count * VarianceInflation(series)) / 2;
  const auto outside = static_cast<size_t>(std::max(0.0, count / 2 - reach - 0.5));
  std::vector<double> sorted = series;
  std::ranges::sort(sorted);
  return Interval{sorted[outside], sorted[sorted.size() - 1 - outside]};
}

Summary Summarize(std::span<const Sample> samples) {
  std::vector<double> latencies;
  for (const Sample& sample : samples) latencies.push_back(sample.latency_s);
  Summary summary{
      .median = Median(latencies),
      .mean = std::accumulate(latencies.begin(), latencies.end(), 0.0) / latencies.size(),
      .interval = MedianInterval(RoundMedians(samples))};
  if (latencies.size() >= 20) summary.p90 = Quantile(latencies, 0.90);
  if (latencies.size() >= 200) summary.p99 = Quantile(latencies, 0.99);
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
