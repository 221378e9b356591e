#include "runner/sdk/rounds.h"

#include <map>

#include "measure/stopping_rule.h"

namespace ridgeline {

void MeasureInRounds(const protocol::Measure& request, const Bench& bench) {
  PreparedCases cases(request.sampling, bench);
  // Returns whether the case has ended.
  const auto take_turn = [&](size_t index, StoppingRule& rule) {
    bench.emit(protocol::Began{index});
    const double start = bench.meter.Seconds();
    const auto readied = cases.TakeTurn({.index = index, .renews = true});
    if (!readied) return true;
    const double from = rule.rounds() == 0 ? bench.meter.Seconds() : start;
    const auto sampled =
        cases.TakeTurn({index, rule.rounds(), rule.RunsInNextRound(readied->run_seconds)});
    if (!sampled) return true;
    if (!sampled->samples.empty()) rule.AddRound(sampled->samples, bench.meter.Seconds() - from);
    bench.emit(*sampled);
    if (rule.Done()) cases.Conclude({index, request.profile, request.energy_window_seconds});
    return rule.Done();
  };

  std::map<size_t, StoppingRule> unfinished;
  for (size_t index = 0; index < bench.workload.size(); ++index)
    unfinished.emplace(index, request.sampling);
  while (!unfinished.empty()) {
    for (auto next = unfinished.begin(); next != unfinished.end();) {
      if (request.sampling.cooldown_seconds > 0)
        bench.meter.Sleep(request.sampling.cooldown_seconds);
      next = take_turn(next->first, next->second) ? unfinished.erase(next) : std::next(next);
    }
  }
}

}  // namespace ridgeline
