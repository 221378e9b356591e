#pragma once

#include <map>
#include <set>

#include "agent/runners/ceiling_turns.h"
#include "agent/runners/fitting.h"
#include "agent/runners/live_case.h"
#include "agent/runners/probers.h"
#include "agent/runners/roof_checker.h"

namespace ridgeline {

// The ceilings of one group of set-ups, from before their loading until their last result has gone.
class GroupCeilings {
 public:
  // The first two must outlive it. `others` gives the lease's processes that are no probers.
  GroupCeilings(const Execution& execution, const SetupGroup& group,
                std::function<Runners()> others)
      : execution_(execution), group_(group), others_(std::move(others)) {}

  // Measures or checks them, unless the set-up is to have no verdict.
  absl::Status Establish(LeasedSetup& leased);

  // Once more for new ones, in case the first look fell in a slow spell of the machine.
  absl::Status LookAgain(LeasedSetup& leased);

  // Once the engine has placed the model: gives the results the roofs of its further places, or
  // else leaves them without a verdict.
  void AddPlaces(LeasedSetup& leased);

  // The device's, in that set-up. 0 if that is unknown.
  double FlopsPerSecond(const LeasedSetup& leased) const;

  // Gives the set-up's results their ceilings, on their way to `next`.
  LeaseListener& Judging(const LeasedSetup& leased, LeaseListener& next);

  // As Contender::probe_ceilings.
  decltype(Contender::probe_ceilings) TurnsBeside(const LeasedSetup& leased);

  // Passes on the results that beat their roof, after measuring that again.
  void ReleaseHeldResults();

  Probers& probers() { return probers_; }

 private:
  // Set-ups that agree in these have the same ceilings.
  using Key = std::pair<Precision, int>;
  static Key KeyOf(const LeasedSetup& leased) {
    return {leased.probed().precision, leased.load.setup.threads};
  }

  const absl::StatusOr<Ceilings>& CeilingsOfPlace(const LeasedSetup& leased,
                                                  const LocalDevice& place);
  bool IsJudged(const LeasedSetup& leased) const;
  CeilingKeeper::RunProbes ProbesOf(const LeasedSetup& leased, const std::string& arithmetic = "");

  const Execution& execution_;
  const SetupGroup& group_;
  std::function<Runners()> others_;
  Probers probers_{execution_, execution_.device};
  std::map<std::pair<const LocalDevice*, Precision>, absl::StatusOr<Ceilings>> of_places_;
  std::map<Key, CeilingKeeper> keepers_;
  std::set<Key> seen_once_;
  std::set<Key> raised_;  // Once is enough, however many results beat them.
  std::map<const LeasedSetup*, RoofChecker> checkers_;
  std::optional<CeilingTurns> turns_;
};

}  // namespace ridgeline
