#include "coordinator/analysis/ratios.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "common/statistics/means.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

// A logarithm, and how far below and above it the truth may lie. NaN if that is unknown.
struct Estimate {
  double value = 0;
  double below = NAN;
  double above = NAN;
};

// A table that gives only the rate implies the latency, by the tokens that the rate counts.
double MeanLatency(const ResultRow& row) {
  if (const auto mean = row.Number(col::kLatencyMeanS)) return *mean;
  const int64_t each = row.phase().times_steps
                           ? 1
                           : (row.phase().needs_server ? 0 : row.Count(col::kSequenceLength)) +
                                 row.Count(col::kNewTokens);
  return each * std::max<int64_t>(row.Count(col::kBatchSize), 1) / MeanRate(row);
}

Estimate OfMedian(const ResultRow& row, double drift) {
  const auto log_of = [&](const std::string& column) {
    return std::log(row.Number(column).value_or(NAN));
  };
  const double median = log_of(col::kLatencyS);
  return {median, std::hypot(median - log_of(col::kLatencyLowS), drift),
          std::hypot(log_of(col::kLatencyHighS) - median, drift)};
}

Estimate OfRounds(const std::vector<double>& log_ratios) {
  const double median = Median(log_ratios);
  const Interval ends = MedianInterval(log_ratios, Confidence::k99).value_or(Interval{NAN, NAN});
  return {median, median - ends.low, ends.high - median};
}

// The mean is as unsure as the repeats' own intervals or their scatter, whichever is more.
Estimate Pooled(const std::vector<Estimate>& repeats) {
  if (repeats.size() == 1) return repeats.front();
  std::vector<double> values;
  double below = 0;
  double above = 0;
  for (const Estimate& repeat : repeats) {
    values.push_back(repeat.value);
    below = std::hypot(below, repeat.below / repeats.size());
    above = std::hypot(above, repeat.above / repeats.size());
  }
  // Two values say next to nothing of a spread, and can only widen an interval to hold them both.
  const double scatter = values.size() > 2    ? MeanReach(values)
                         : !std::isnan(below) ? std::abs(values[0] - values[1]) / 2
                                              : NAN;
  return {Mean(values), std::fmax(below, scatter), std::fmax(above, scatter)};
}

// Each end adds the two sides' distances in that direction, as independent errors.
Ratio Quotient(const Estimate& a, const Estimate& b, Ratio::Basis basis) {
  Ratio ratio{.value = std::exp(b.value - a.value), .basis = basis};
  if (!std::isnan(a.below) && !std::isnan(b.below)) {
    ratio.interval = {ratio.value / std::exp(std::hypot(b.below, a.above)),
                      ratio.value * std::exp(std::hypot(b.above, a.below))};
  }
  return ratio;
}

Estimate OfRepeats(const Repeats& repeats, Ratio::Basis basis, Evidence& evidence) {
  std::vector<Estimate> estimates;
  for (const ResultRow& row : repeats) {
    estimates.push_back(basis == Ratio::Basis::kMeans ? Estimate{std::log(MeanLatency(row))}
                                                      : OfMedian(row, evidence.DriftOf(row)));
  }
  return Pooled(estimates);
}

}  // namespace

double MeanRate(const ResultRow& row) {
  const double rate = row.Number(col::kTokensPerSec).value_or(NAN);
  // Other tools give that rate themselves, and a server's is counted and comes from no latency.
  if (!row.own() || row.phase().needs_server) return rate;
  return rate * row.Number(col::kLatencyS).value_or(NAN) /
         row.Number(col::kLatencyMeanS).value_or(NAN);
}

double LatencyOf(const Repeats& repeats, Ratio::Basis basis) {
  double product = 1;
  for (const ResultRow& row : repeats) {
    const double latency_s =
        basis == Ratio::Basis::kMeans ? MeanLatency(row) : row.Number(col::kLatencyS).value_or(NAN);
    product *= std::pow(latency_s, 1.0 / repeats.size());
  }
  return product;
}

std::optional<Ratio> RatioInTurns(const std::vector<double>& log_ratios) {
  const std::optional<Interval> ends = MedianInterval(log_ratios, Confidence::k99);
  if (!ends) return std::nullopt;
  return Ratio{std::exp(Median(log_ratios)), Interval{std::exp(ends->low), std::exp(ends->high)},
               Ratio::Basis::kTurns};
}

Ratio RatioOf(const Repeats& a, const Repeats& b, Evidence& evidence) {
  std::map<Cell, const ResultRow*> of_b;
  for (const ResultRow& row : b) of_b[row.At(col::kTurnGroup)] = &row;
  std::vector<double> rounds;
  for (const ResultRow& row : a) {
    const auto partner = of_b.find(row.At(col::kTurnGroup));
    if (partner == of_b.end()) continue;
    const std::vector<double> more = evidence.LogRatiosOf(row, *partner->second);
    rounds.insert(rounds.end(), more.begin(), more.end());
  }
  if (const std::optional<Ratio> paired = RatioInTurns(rounds)) return *paired;

  const auto has_only_a_mean = [](const ResultRow& row) { return row.HasFlag("mean-only"); };
  const Ratio::Basis basis =
      std::ranges::any_of(a, has_only_a_mean) || std::ranges::any_of(b, has_only_a_mean)
          ? Ratio::Basis::kMeans
          : Ratio::Basis::kMedians;
  return Quotient(OfRepeats(a, basis, evidence), OfRepeats(b, basis, evidence), basis);
}

absl::StatusOr<std::vector<double>> LogRatiosToPin(const ResultRow& row, const Pins& pins,
                                                   Evidence& evidence) {
  ASSIGN_OR_RETURN(const ResultRow* const pin, pins.For(row));
  return pin != nullptr ? evidence.LogRatiosOf(*pin, row) : std::vector<double>();
}

absl::StatusOr<std::optional<Ratio>> RatioByPins(const Repeats& a, const Repeats& b,
                                                 const Pins& pins, Evidence& evidence) {
  std::vector<Estimate> sides;
  for (const Repeats* side : {&a, &b}) {
    std::vector<Estimate> estimates;
    for (const ResultRow& row : *side) {
      ASSIGN_OR_RETURN(const std::vector<double> rounds, LogRatiosToPin(row, pins, evidence));
      if (!rounds.empty()) estimates.push_back(OfRounds(rounds));
    }
    if (estimates.empty()) return std::nullopt;
    sides.push_back(Pooled(estimates));
  }
  return Quotient(sides[0], sides[1], Ratio::Basis::kPins);
}

}  // namespace ridgeline
