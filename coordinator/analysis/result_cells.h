#pragma once

#include <absl/time/time.h>

#include "coordinator/analysis/borrowed_roofs.h"
#include "storage/results.h"

namespace ridgeline {

// A job's row of the `results` view: what was run and where, and all that follows from its samples.
// `now` is its time if it has none.
storage::ResultCells CellsOf(const storage::Job& asked, const v1::Result& result,
                             const storage::PlacedDevice& where, absl::Time now,
                             std::span<const MeasuredCard> cards = {});

// Whether its row takes the roof of one of those cards, or of a datasheet.
bool BorrowsRoof(const storage::Job& job, const v1::Result& result, std::string_view backend);

// The result with the modelled work and the verdict added to each operator of its profile.
v1::Result WithOperatorCosts(const storage::Job& job, v1::Result result);

}  // namespace ridgeline
