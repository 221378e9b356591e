#include "agent/runners/ceiling_keeper.h"

#include <algorithm>

#include "common/status.h"
#include "runner/measure/roofline.h"

namespace ridgeline {
namespace {

constexpr int64_t kFullPasses = 6;
constexpr int64_t kBriefPasses = 2;
constexpr size_t kMaxSamples = 500;

// A brief probe reads low by chance, so only a large shortfall counts against a ceiling. Caches and
// launches are left out: they vary the most, and a case that beats them is caught afterwards.
bool Confirms(const Ceilings& brief, const Ceilings& stored) {
  const auto near = [](double seen, double ceiling) {
    return seen >= 0.75 * ceiling && seen <= kImpossibleRoofFraction * ceiling;
  };
  return near(brief.flops_per_second, stored.flops_per_second) &&
         near(brief.levels.back().bytes_per_second, stored.levels.back().bytes_per_second);
}

}  // namespace

std::vector<MemoryLevel> LevelsToProbe(const std::vector<CacheLevel>& caches, int threads,
                                       std::optional<int64_t> spare_bytes) {
  std::vector<MemoryLevel> levels;
  int64_t all_caches = 0;
  for (const CacheLevel& cache : caches) {
    const int64_t capacity =
        cache.total_bytes / cache.count * std::min<int64_t>(cache.count, threads);
    // Half fits despite conflicts between addresses.
    levels.push_back({"L" + std::to_string(cache.level), capacity, capacity / 2});
    all_caches += cache.total_bytes;
  }
  // So large that what the caches keep of it hardly counts.
  const int64_t wanted = std::max<int64_t>(8 * all_caches, 512 << 20);
  levels.push_back({"main", 0, std::min(wanted, spare_bytes.value_or(2 * wanted) / 2)});
  return levels;
}

absl::StatusOr<Ceilings> CeilingKeeper::Measure(int64_t passes,
                                                std::vector<ProbeSample> earlier) const {
  ASSIGN_OR_RETURN(const std::vector<ProbeSample> samples, run_probes_(passes));
  earlier.insert(earlier.end(), samples.begin(), samples.end());
  return Capture([&]() -> absl::StatusOr<Ceilings> { return BestOf(levels_, std::move(earlier)); });
}

absl::Status CeilingKeeper::Establish(std::optional<Ceilings> stored, bool check) {
  const bool same_levels =
      stored && std::ranges::equal(stored->levels, levels_, {}, &MemoryLevel::capacity_bytes,
                                   &MemoryLevel::capacity_bytes);
  Ceilings brief;
  if (same_levels && check) {
    ASSIGN_OR_RETURN(brief, Measure(kBriefPasses, {}));
  }
  if (same_levels && (!check || Confirms(brief, *stored))) {
    ceilings_ = *std::move(stored);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(ceilings_, Measure(kFullPasses, std::move(brief.samples)));
  are_new_ = true;
  return absl::OkStatus();
}

absl::Status CeilingKeeper::Raise() {
  // A device that beats its roof in every lease would otherwise gather samples without end.
  const bool keep = ceilings_.samples.size() < kMaxSamples;
  ASSIGN_OR_RETURN(ceilings_,
                   Measure(kFullPasses, keep ? ceilings_.samples : std::vector<ProbeSample>()));
  return absl::OkStatus();
}

}  // namespace ridgeline
