#include "coordinator/analysis/prediction.h"
#include "model/families/family.h"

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
struct Location {
  std::array<double, 6> position;
  double floor_s = 0;
  double own_variance = 0;  // From its own interval.
  double log_slowdown = 0;  // Of its measured time over the floor.
};

double PlaceOf(Phase phase) {
  const PhaseTraits& traits = TraitsOf(phase);
  if (phase == Phase::kTrain) return -3;
  return traits.times_steps ? 2 : traits.makes_tokens ? 1.5 : traits.uses_cache ? 0.5 : 0;
}

Location LocationOf(const ModelCase& model_case, const Ceilings& ceilings) {
  const Cost cost = model_case.cost();
  const Roofs roofs = RoofsFor(ceilings, cost);
  const Floors floors = FloorsOf(cost, roofs);
  Cost attention = cost;
  std::erase_if(attention.operators,
                [](const OperatorCost& entry) { return entry.op != Operator::kAttention; });
  const Work& c = model_case.work;
  const double rows =
      static_cast<double>(c.batch_size) * (TraitsOf(c.phase).makes_tokens ? 1 : c.sequence_length);
  return {{std::log(rows), 0.5 * std::log(model_case.model.ledger.width),
           8 * FloorsOf(attention, roofs).sum() / floors.sum(), 4 * floors.overhead / floors.sum(),
           PlaceOf(c.phase), model_case.model.ledger.experts > 0 ? 2.0 : 0.0},
          floors.sum()};
}

double Distance(const Location& a, const Location& b) {
  double squares = 0;
  for (size_t i = 0; i < a.position.size(); ++i)
    squares += std::pow(a.position[i] - b.position[i], 2);
  return std::sqrt(squares);
}

double Closeness(const Location& a, const Location& b) {
  return std::pow(0.1 + std::pow(Distance(a, b), 2), -2);
}

// From all the others.
double LogSlowdownAt(const Location& target, const std::vector<Location>& known) {
  double sum = 0;
  double weight = 0;
  for (const Location& location : known) {
    if (&location == &target) continue;
    sum += Closeness(target, location) * location.log_slowdown;
    weight += Closeness(target, location);
  }
  return sum / weight;
}

// How badly the cases predict each other: those near the target or all of them, whichever is worse.
// Decode, for one, is often far less steady than the rest.
double VarianceAt(const Location& target, const std::vector<Location>& known) {
  double overall = 0;
  double nearby = 0;
  double weight = 0;
  for (const Location& location : known) {
    const double miss =
        known.size() > 1 ? location.log_slowdown - LogSlowdownAt(location, known) : 0;
    const double variance = std::max(miss * miss, location.own_variance);
    overall += variance / known.size();
    nearby += Closeness(target, location) * variance;
    weight += Closeness(target, location);
  }
  return std::max(overall, nearby / weight);
}

}  // namespace

Prediction PredictFromCases(const ModelCase& target, const Ceilings& ceilings,
                            const std::vector<MeasuredCase>& evidence) {
  constexpr size_t kMostUsed = 200;
  const Location wanted = LocationOf(target, ceilings);
  std::vector<Location> known;
  for (const MeasuredCase& measured : evidence) {
    Location& location = known.emplace_back(LocationOf(measured.model_case, ceilings));
    location.log_slowdown = std::log(measured.latency_s / location.floor_s);
    location.own_variance = std::pow(measured.relative_error / 1.96, 2);
  }
  std::ranges::sort(known, {},
                    [&](const Location& location) { return Distance(wanted, location); });
  known.resize(std::min(known.size(), kMostUsed));

  const double variance = VarianceAt(wanted, known) + std::pow(kDrift, 2) +
                          std::pow(kErrorPerDistance * Distance(wanted, known.front()), 2) +
                          std::pow(kErrorOfOneCase / known.size(), 2);
  const double latency_s = wanted.floor_s * std::exp(LogSlowdownAt(wanted, known));
  const double reach = std::exp(1.96 * std::sqrt(variance));
  const Cost cost = target.cost();
  return {latency_s,
          {latency_s / reach, latency_s * reach},
          wanted.floor_s,
          Judge(cost, RoofsFor(ceilings, cost), latency_s).roof};
}

}  // namespace ridgeline
