#include "model/parallel.h"

#include <sched.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace ridgeline {

void InParallel(int64_t count, double operations,
                const std::function<void(int64_t begin, int64_t end)>& work) {
  cpu_set_t allowed;
  const int64_t cpus =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const int64_t parts =
      std::max<int64_t>(std::min({cpus, count, static_cast<int64_t>(operations / 5e5)}), 1);
  std::vector<std::jthread> helpers;
  for (int64_t part = 1; part < parts; ++part)
    helpers.emplace_back(work, count * part / parts, count * (part + 1) / parts);
  work(0, count / parts);
}

}  // namespace ridgeline
