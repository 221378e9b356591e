#pragma once

#include <absl/time/time.h>

#include "storage/results.h"

namespace ridgeline {

// A job's row of the `results` view: what was run and where, and all that follows from its samples.
// `now` is its time if it has none.
storage::ResultCells CellsOf(const storage::Job& job, const v1::Result& result,
                             const storage::PlacedDevice& where, absl::Time now);

// The result with the modelled work and the verdict added to each operator of its profile.
v1::Result WithOperatorCosts(const storage::Job& job, v1::Result result);

}  // namespace ridgeline
