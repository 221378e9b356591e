#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace ridgeline {

// What the CPU's own counters saw in user space, over all threads. Absent where it would not tell.
struct Counters {
  std::optional<double> cycles;
  std::optional<double> instructions;
  std::optional<double> cache_misses;  // In the last level.
};

// As in perf_event_attr.
struct PerfEvent {
  uint32_t type = 0;
  uint64_t config = 0;
};

// Counts each event in all threads that the process has now. A count is absent if the kernel
// refuses the event or could not count it throughout. If it refuses all, `work` is not run.
std::vector<std::optional<double>> CountEvents(std::span<const PerfEvent> events,
                                               const std::function<void()>& work);

// The same for those three.
Counters CountHardwareEvents(const std::function<void()>& work);

}  // namespace ridgeline
