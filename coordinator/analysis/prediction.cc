#include "coordinator/analysis/prediction.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace ridgeline {
namespace {

// Standard deviations of the logarithm, which are about relative errors.
constexpr double kDrift = 0.03;  // Between two sweeps on a quiet machine.
constexpr double kErrorPerDistance = 0.08;
constexpr double kErrorOfOneCase = 0.15;  // As long as there is too little to cross-check.

// Where a case lies among others. Cases that are close reach a like share of their roofs.
struct Place {
  std::array<double, 5> position;
  double floor_s = 0;
  double own_variance = 0;  // From its own interval.
  double log_slowdown = 0;  // Of its measured time over the floor.
};

Cost CostOf(const ModelCase& workload) {
  return CostOf(workload.shape, workload.precision, workload.work);
}

Place PlaceOf(const ModelCase& workload, const Ceilings& ceilings) {
  const Cost cost = CostOf(workload);
  const Roofs roofs = RoofsFor(ceilings, cost);
  const Floors floors = FloorsOf(cost, roofs);
  Cost attention = cost;
  std::erase_if(attention.operators,
                [](const OperatorCost& entry) { return entry.op != Operator::kAttention; });
  const Case& c = workload.work;
  const double rows =
      static_cast<double>(c.batch_size) * (ProducesTokens(c.phase) ? 1 : c.sequence_length);
  return {{std::log(rows), 0.5 * std::log(workload.shape.width),
           8 * FloorsOf(attention, roofs).sum() / floors.sum(), 4 * floors.overhead / floors.sum(),
           std::array{0.0, 0.5, 2.0, 1.5}.at(static_cast<size_t>(c.phase))},
          floors.sum()};
}

double Distance(const Place& a, const Place& b) {
  double squares = 0;
  for (size_t i = 0; i < a.position.size(); ++i)
    squares += std::pow(a.position[i] - b.position[i], 2);
  return std::sqrt(squares);
}

double Closeness(const Place& a, const Place& b) {
  return std::pow(0.1 + std::pow(Distance(a, b), 2), -2);
}

// From all the others.
double LogSlowdownAt(const Place& target, const std::vector<Place>& known) {
  double sum = 0;
  double weight = 0;
  for (const Place& place : known) {
    if (&place == &target) continue;
    sum += Closeness(target, place) * place.log_slowdown;
    weight += Closeness(target, place);
  }
  return sum / weight;
}

// How badly the cases predict each other: those near the target or all of them, whichever is worse.
// Decode, for one, is often far less steady than the rest.
double VarianceAt(const Place& target, const std::vector<Place>& known) {
  double overall = 0;
  double nearby = 0;
  double weight = 0;
  for (const Place& place : known) {
    const double miss = known.size() > 1 ? place.log_slowdown - LogSlowdownAt(place, known) : 0;
    const double variance = std::max(miss * miss, place.own_variance);
    overall += variance / known.size();
    nearby += Closeness(target, place) * variance;
    weight += Closeness(target, place);
  }
  return std::max(overall, nearby / weight);
}

}  // namespace

Prediction PredictFromCases(const ModelCase& target, const Ceilings& ceilings,
                            const std::vector<MeasuredCase>& evidence) {
  constexpr size_t kMostUsed = 200;
  const Place wanted = PlaceOf(target, ceilings);
  std::vector<Place> known;
  for (const MeasuredCase& measured : evidence) {
    Place& place = known.emplace_back(PlaceOf(measured.workload, ceilings));
    place.log_slowdown = std::log(measured.latency_s / place.floor_s);
    place.own_variance = std::pow(measured.relative_error / 1.96, 2);
  }
  std::ranges::sort(known, {}, [&](const Place& place) { return Distance(wanted, place); });
  known.resize(std::min(known.size(), kMostUsed));

  const double variance = VarianceAt(wanted, known) + std::pow(kDrift, 2) +
                          std::pow(kErrorPerDistance * Distance(wanted, known.front()), 2) +
                          std::pow(kErrorOfOneCase / known.size(), 2);
  const double latency_s = wanted.floor_s * std::exp(LogSlowdownAt(wanted, known));
  const double reach = std::exp(1.96 * std::sqrt(variance));
  const Cost cost = CostOf(target);
  return {latency_s,
          {latency_s / reach, latency_s * reach},
          wanted.floor_s,
          Judge(cost, RoofsFor(ceilings, cost), latency_s).roof};
}

Prediction EstimateFromRoofs(const ModelCase& target, const Roofs& roofs) {
  const Cost cost = CostOf(target);
  const double floor_s = FloorsOf(cost, roofs).sum();
  return {floor_s / 0.7, {floor_s, floor_s / 0.35}, floor_s, Judge(cost, roofs, floor_s).roof};
}

}  // namespace ridgeline
