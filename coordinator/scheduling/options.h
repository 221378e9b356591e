#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <functional>
#include <string>

#include "common/system/random_id.h"

namespace ridgeline {

// An agent that has been silent for this long no longer counts as connected.
inline constexpr absl::Duration kAgentSilence = absl::Seconds(30);

struct SchedulingOptions {
  // Run the sweeps of one `submit` command, instead of all the others. No more devices can come.
  bool embedded = false;
  absl::Duration lease_ttl = kAgentSilence;
  // How much work one lease holds, unless a single case takes longer.
  absl::Duration lease_work = absl::Minutes(1);
  int64_t max_lease_cases = 64;
  // A job fails when this many of its attempts have expired or crashed.
  int64_t max_lost_attempts = 3;
  // A device is rested each time that this many more leases have crashed, with no good result.
  int64_t crashes_before_rest = 5;
  absl::Duration rest = absl::Minutes(2);
  // Queued jobs fail when their devices have been away for this long.
  absl::Duration absent_wait = absl::Hours(1);
  std::function<std::string()> new_id = RandomId;
};

}  // namespace ridgeline
