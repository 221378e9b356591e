#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "measure/statistics.h"

namespace ridgeline {

// B's latency over A's.
struct Ratio {
  double value = 0;
  std::optional<Interval> interval;  // 95%, if both sides have one.
  bool of_means = false;             // A side has no median.
};

// One case on both sides, or on one if it has no partner.
struct Pair {
  std::optional<ResultRow> a;
  std::optional<ResultRow> b;
  std::optional<Ratio> ratio;  // If both are ok.
  // "same", "faster", "slower", "broken", "missing" or "unclear".
  std::string_view verdict;

  const ResultRow& either() const { return a ? *a : *b; }
};

// Tokens a second, from the mean latency.
double MeanRate(const ResultRow& row);

// The latency of a pair's side that its ratio divides. Nothing if the side has none.
std::optional<double> ComparedLatency(const Pair& pair, const ResultRow& side);

// Why the machine, and not what was changed, may have made one side the slower, as in "B was
// contended". Empty if nothing suggests so.
std::string Disturbance(const Pair& pair);

// The columns that identify a case on a device.
const std::vector<std::string>& PairingColumns();

// How far a row's machine can drift between sweeps, which the row's own interval cannot show, as
// the logarithm of a ratio.
using DriftOf = std::function<double(const ResultRow&)>;

// Pairs rows by device and case, leaving out the `selected` columns and those that follow from
// them. Pairs come in A's order, and then B's rows without a partner. InvalidArgument: a row could
// have several partners.
absl::StatusOr<std::vector<Pair>> PairRows(
    const std::vector<ResultRow>& a, const std::vector<ResultRow>& b,
    const std::set<std::string>& selected, double margin,
    const DriftOf& drift = [](const ResultRow&) { return 0.0; });

// Of the pairs that have a ratio. Its interval is the mean of theirs, since cases that were
// measured together err together.
std::optional<Ratio> GeometricMean(const std::vector<Pair>& pairs);

// Whether the pair is broken or missing, or slower by more than `limit` beyond the noise. With no
// interval or disturbance to excuse it, the ratio alone decides.
bool FailsLimit(const Pair& pair, double limit);

}  // namespace ridgeline
