#include "agent/runners/memory_levels.h"

#include <algorithm>

namespace ridgeline {

std::vector<MemoryLevel> LevelsToProbe(const std::vector<CacheLevel>& caches, int threads,
                                       std::optional<int64_t> spare_bytes) {
  std::vector<MemoryLevel> levels;
  int64_t inner = 0;  // What the levels so far hold together.
  for (const CacheLevel& cache : caches) {
    const int64_t capacity =
        cache.total_bytes / cache.count * std::min<int64_t>(cache.count, threads);
    // Half fits despite conflicts between addresses, but the probe must also overflow the inner
    // levels. On many cores those can hold as much as this one, which then has no probe of its own.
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

}  // namespace ridgeline
