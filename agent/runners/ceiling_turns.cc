#include "agent/runners/ceiling_turns.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>

#include "common/system/log.h"
#include "measure/roofline.h"

namespace ridgeline {
namespace {

// A shorter lease is not worth another process.
constexpr absl::Duration kFirstProbeAfter = absl::Milliseconds(500);
// A sample stands for this long, so that quick cases share it.
constexpr absl::Duration kMomentLength = absl::Milliseconds(200);
// Of the products that come with any probe.
constexpr double kProductBytes = 300e6;

using Probes = std::vector<protocol::ProbeTurn>;

// Of these ceilings' probes, the best of the two best kernels, with which a probe's name starts.
// Which of them wins can change with what a neighbour does to the core.
Probes BestProbes(std::vector<ProbeSample> samples, const std::vector<std::string>& ceilings,
                  const Setup& setup) {
  std::ranges::sort(samples, std::greater(), &ProbeSample::per_second);
  std::set<std::string> kernels;
  Probes best;
  for (const ProbeSample& sample : samples) {
    if (best.size() < 2 && std::ranges::count(ceilings, sample.ceiling) > 0 &&
        kernels.insert(sample.probe.substr(0, sample.probe.find(' '))).second)
      best.push_back({.setup = setup, .ceiling = sample.ceiling, .probe = sample.probe});
  }
  return best;
}

// What fits a level fits those behind it too.
Probes BestReadingProbes(const CeilingKeeper& keeper, const MemoryLevel& level,
                         const Setup& setup) {
  std::vector<std::string> names;
  for (const MemoryLevel& next : keeper.levels()) {
    if (!names.empty() || next.name == level.name) names.push_back(next.name);
  }
  Probes best = BestProbes(keeper.ceilings().samples, names, setup);
  for (protocol::ProbeTurn& probe : best)
    probe.levels = {*std::ranges::find(keeper.levels(), probe.ceiling, &MemoryLevel::name)};
  return best;
}

}  // namespace

std::optional<double> CeilingTurns::BestRateOf(const Probes& probes) {
  std::optional<double> best;
  for (const protocol::ProbeTurn& probe : probes) {
    const std::optional<double> rate = RateOf(probe);
    if (!rate) return std::nullopt;
    best = std::max(best, rate);
  }
  return best;
}

std::optional<double> CeilingTurns::RateOf(const protocol::ProbeTurn& request) {
  // On a CPU, all precisions read memory alike.
  const bool reads_alike = !request.levels.empty() && request.setup.threads > 0;
  const std::string key =
      absl::StrCat(request.ceiling, "\n", request.probe, "\n", request.setup.threads, "\n",
                   reads_alike ? "" : Name(request.setup.precision));
  if (!kept_.contains(key)) {
    const double bytes =
        kProductBytes + (request.levels.empty() ? 0 : request.levels[0].probe_bytes);
    if (bytes > spare_bytes_) return std::nullopt;
    spare_bytes_ -= bytes;
    kept_[key].request = request;
  }
  Kept& kept = kept_[key];
  if (clock_.Monotonic() - kept.sampled_at < kMomentLength) return kept.per_second;
  const absl::StatusOr<double> rate = run_probe_(kept.request);
  if (!rate.ok()) {
    LogInfo("the ceilings take no more turns in this lease: ", rate.status().message());
    failed_ = true;
    return std::nullopt;
  }
  kept.sampled_at = clock_.Monotonic();
  return kept.per_second = *rate;
}

std::optional<v1::Moment> CeilingTurns::Now(const CeilingKeeper& keeper, const Setup& setup,
                                            const Cost& cost, std::string_view arithmetic) {
  if (failed_ || clock_.Monotonic() - started_at_ < kFirstProbeAfter) return std::nullopt;
  const Ceilings ceilings = AsRun(keeper.ceilings(), setup.kernels, std::nullopt, arithmetic);
  const Floors floors = FloorsOf(cost, RoofsFor(ceilings, cost));
  v1::Moment moment;
  if (floors.compute >= floors.sum() / 10) {
    const std::optional<double> rate =
        BestRateOf(BestProbes(ceilings.samples, {ceilings.compute}, setup));
    if (!rate) return std::nullopt;
    moment.set_flops_per_second(*rate);
  }
  if (floors.memory >= floors.sum() / 10) {
    const auto rate = BestRateOf(BestReadingProbes(keeper, LevelFor(ceilings, cost), setup));
    if (!rate) return std::nullopt;
    moment.set_bytes_per_second(*rate);
  }
  return moment.ByteSizeLong() > 0 ? std::optional(moment) : std::nullopt;
}

}  // namespace ridgeline
