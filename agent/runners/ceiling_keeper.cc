#include "agent/runners/ceiling_keeper.h"

#include <algorithm>
#include <map>

#include "common/status.h"
#include "runner/measure/roofline.h"

namespace ridgeline {
namespace {

constexpr int64_t kFullPasses = 6;
constexpr int64_t kBriefPasses = 2;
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

std::vector<MemoryLevel> LevelsToProbe(const std::vector<CacheLevel>& caches, int threads,
                                       std::optional<int64_t> spare_bytes) {
  std::vector<MemoryLevel> levels;
  int64_t inner = 0;  // What the levels so far hold together.
  for (const CacheLevel& cache : caches) {
    const int64_t capacity =
        cache.total_bytes / cache.count * std::min<int64_t>(cache.count, threads);
    // Half fits despite conflicts between addresses, but the probe must also overflow the inner
    // levels. On many cores those can hold as much as this one, which then cannot be measured
    // apart.
    const int64_t probe_bytes = std::max(capacity / 2, 2 * inner);
    if (probe_bytes <= capacity + inner) {
      levels.push_back({"L" + std::to_string(cache.level), capacity, probe_bytes});
    }
    inner += capacity;
  }
  // So large that what the caches keep of it hardly counts.
  const int64_t wanted = std::max<int64_t>(8 * inner, 512 << 20);
  levels.push_back(
      {"main", 0, std::clamp(spare_bytes.value_or(2 * wanted) / 2, 4 * inner, wanted)});
  return levels;
}

std::vector<MemoryLevel> GpuLevelsToProbe(int64_t cache_bytes, std::optional<int64_t> spare_bytes) {
  std::vector<MemoryLevel> levels;
  // A smaller cache is read in less time than a launch takes.
  if (cache_bytes >= 16 << 20) levels.push_back({"cache", cache_bytes, cache_bytes / 2});
  const int64_t wanted = std::max<int64_t>(16 * cache_bytes, 512 << 20);
  levels.push_back({"main", 0, std::min(spare_bytes.value_or(4 * wanted) / 4, wanted)});
  return levels;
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
    ASSIGN_OR_RETURN(brief, Measure(kBriefPasses, std::nullopt));
  }
  if (reusable && (!brief || Confirms(*brief, *stored))) {
    ceilings_ = *std::move(stored);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(ceilings_, Measure(kFullPasses, brief));
  are_new_ = true;
  return absl::OkStatus();
}

absl::Status CeilingKeeper::Raise() {
  ASSIGN_OR_RETURN(ceilings_, Measure(kFullPasses, ceilings_));
  return absl::OkStatus();
}

}  // namespace ridgeline
