#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>
#include "measure/profile.h"

namespace ridgeline {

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
