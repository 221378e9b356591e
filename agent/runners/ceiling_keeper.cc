#include "agent/runners/ceiling_keeper.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "measure/roofline.h"

namespace ridgeline {
namespace {

constexpr size_t kMaxSamples = 500;

// A brief probe reads low by chance, so only a large shortfall on a quiet machine counts against a
// ceiling. Caches and launches are left out: they vary the most, and a case that beats them is
// caught afterwards.
bool Confirms(const Ceilings& brief, const Ceilings& stored) {
  const auto near = [&](double seen, double ceiling) {
    return (seen >= 0.75 * ceiling || brief.contended) && seen <= kImpossibleRoofFraction * ceiling;
  };
  return near(brief.flops_per_second, stored.flops_per_second) &&
         near(brief.levels.back().bytes_per_second, stored.levels.back().bytes_per_second);
}

// A device that beats its roof in every lease would otherwise gather samples without end.
std::vector<ProbeSample> Thinned(const std::vector<ProbeSample>& samples) {
  if (samples.size() < kMaxSamples) return samples;
  std::map<std::string, ProbeSample> best;
  for (const ProbeSample& sample : samples) {
    if (sample.per_second > best[sample.ceiling].per_second) best[sample.ceiling] = sample;
  }
  std::vector<ProbeSample> kept;
  kept.reserve(best.size());
  for (const auto& [ceiling, sample] : best) kept.push_back(sample);
  return kept;
}

}  // namespace

absl::StatusOr<int64_t> ProbePassesOfEnvironment() {
  const std::string text = Env("RIDGELINE_PROBE_PASSES").value_or("6");
  int64_t passes = 0;
  if (absl::SimpleAtoi(text, &passes) && passes >= 1 && passes <= 30) return passes;
  return absl::InvalidArgumentError("RIDGELINE_PROBE_PASSES is '" + text +
                                    "'; set it to a whole number from 1 to 30");
}

absl::StatusOr<Ceilings> CeilingKeeper::Measure(int64_t passes,
                                                const std::optional<Ceilings>& earlier) const {
  ASSIGN_OR_RETURN(const ProbeRun run, run_probes_(passes));
  std::vector<ProbeSample> samples =
      earlier ? Thinned(earlier->samples) : std::vector<ProbeSample>();
  samples.insert(samples.end(), run.samples.begin(), run.samples.end());
  return Capture([&]() -> absl::StatusOr<Ceilings> {
    Ceilings best = BestOf(levels_, std::move(samples));
    best.contended = run.contended && (!earlier || earlier->contended);
    return best;
  });
}

absl::Status CeilingKeeper::Establish(std::optional<Ceilings> stored, bool check) {
  const bool reusable =
      stored && !stored->contended &&
      std::ranges::equal(stored->levels, levels_, {}, &MemoryLevel::capacity_bytes,
                         &MemoryLevel::capacity_bytes);
  std::optional<Ceilings> brief;
  if (reusable && check) {
    ASSIGN_OR_RETURN(brief, Measure((passes_ + 2) / 3, std::nullopt));
  }
  if (reusable && (!brief || Confirms(*brief, *stored))) {
    ceilings_ = *std::move(stored);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(ceilings_, Measure(passes_, brief));
  are_new_ = true;
  return absl::OkStatus();
}

absl::Status CeilingKeeper::Raise() {
  ASSIGN_OR_RETURN(ceilings_, Measure(passes_, ceilings_));
  return absl::OkStatus();
}

}  // namespace ridgeline
