#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/history.h"

// The rule of --fail-if-slower. Limits are fractions, such as 0.05.
namespace ridgeline {

// Why a case does not pass.
struct Objection {
  ResultRow row;
  std::string reason;
  // What would decide it. Empty if the case surely fails.
  std::string to_decide;

  bool sure() const { return to_decide.empty(); }
};

// To a pair that is broken or missing, or whose ratio passes the limit. A flag or a wide interval
// can leave that open, but never removes it.
std::optional<Objection> ObjectionTo(const Pair& pair, double limit);

// The same for a case's history.
std::optional<Objection> ObjectionTo(const LastingSlowdown& lasting, double limit);

// To the cases that once had a good result, and whose newest has none that is whole. `newest` and
// `newest_good` have a row for each case on each device: of any status, and of those that are ok.
std::vector<Objection> ObjectionsToNewest(const Rows& newest, const Rows& newest_good);

}  // namespace ridgeline
