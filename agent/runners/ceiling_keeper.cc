#include "agent/runners/ceiling_keeper.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "common/system/paths.h"
#include "common/system/status.h"
#include "measure/roofline.h"

namespace ridgeline {
namespace {

constexpr size_t kMaxSamples = 500;

// A brief probe reads low by chance, so only a large shortfall on a quiet machine counts against a
// ceiling. Caches and launches vary the most, and are left out: a case that beats them is caught.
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

absl::StatusOr<Ceilings> CeilingKeeper::Measure(const RunProbes& run_probes, int64_t passes,
                                                const std::optional<Ceilings>& earlier) const {
  ASSIGN_OR_RETURN(const ProbeRun run, run_probes(passes));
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
    ASSIGN_OR_RETURN(brief, Measure(run_probes_, (passes_ + 2) / 3, std::nullopt));
  }
  if (reusable && (!brief || Confirms(*brief, *stored))) {
    ceilings_ = *std::move(stored);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(ceilings_, Measure(run_probes_, passes_, brief));
  are_new_ = true;
  return absl::OkStatus();
}

absl::Status CeilingKeeper::Add(Arithmetic& arithmetic) {
  const auto noting = [&](int64_t passes) {
    absl::StatusOr<ProbeRun> run = arithmetic.run_probes(passes);
    arithmetic.had_quiet_run = arithmetic.had_quiet_run || (run.ok() && !run->contended);
    return run;
  };
  const bool was_contended = ceilings_.contended;
  ASSIGN_OR_RETURN(ceilings_, Measure(noting, passes_, ceilings_));
  ceilings_.contended = was_contended || !arithmetic.had_quiet_run;
  return absl::OkStatus();
}

absl::Status CeilingKeeper::Include(const std::string& arithmetic, const RunProbes& run_probes) {
  const bool is_stored = ceilings_.other_compute.contains(Concat(kComputeIn, arithmetic));
  const auto [entry, is_new] = included_.emplace(arithmetic, Arithmetic{run_probes, is_stored});
  return is_new && !is_stored ? Add(entry->second) : absl::OkStatus();
}

absl::Status CeilingKeeper::Raise() {
  ASSIGN_OR_RETURN(ceilings_, Measure(run_probes_, passes_, ceilings_));
  for (auto& [name, arithmetic] : included_) {
    const bool is_absent = !ceilings_.other_compute.contains(Concat(kComputeIn, name));
    if (!is_absent || !arithmetic.had_quiet_run) RETURN_IF_ERROR(Add(arithmetic));
  }
  return absl::OkStatus();
}

}  // namespace ridgeline
