#pragma once

#include <optional>
#include <vector>

#include "platform/machine/system_files.h"

namespace ridgeline {

// The folder of each CPU package's zone.
std::vector<std::string> RaplPackages(const SystemFiles& files);

// One CPU package's energy counter.
struct RaplCounter {
  int64_t microjoules = 0;
  int64_t wraps_at = 0;
};

// Empty unless every package can be read, which by default only root may do.
std::vector<RaplCounter> ReadRapl(const SystemFiles& files);

// The packages' mean power between two readings. Nothing if a counter stood still, or if they lie
// so far apart that one could have wrapped twice.
std::optional<double> RaplWatts(const std::vector<RaplCounter>& before,
                                const std::vector<RaplCounter>& after, double seconds);

}  // namespace ridgeline
