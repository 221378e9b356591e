#pragma once

#include "coordinator/analysis/borrowed_roofs.h"
#include "coordinator/import/foreign_file.h"

namespace ridgeline {

// Gives the rows of llama.cpp's benchmarks their costs and a roof, as far as those can be told.
// `exact` is the ledger of the file that the user says they ran; any other is a published shape.
// InvalidArgument: no row can be of that file.
absl::Status AddLedgers(const std::optional<Ledger>& exact, std::span<const MeasuredCard> cards,
                        ForeignFile& file);

}  // namespace ridgeline
