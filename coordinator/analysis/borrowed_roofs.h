#pragma once

#include <map>

#include "coordinator/analysis/result_source.h"
#include "measure/roofline.h"

namespace ridgeline {

// The ceilings that a discrete card was measured to have.
struct MeasuredCard {
  std::string chip;  // Its model, as ChipName has it.
  int64_t memory_bytes = 0;
  std::string precision;
  Ceilings ceilings;
};

// The newest of each card and precision.
absl::StatusOr<std::vector<MeasuredCard>> FindMeasuredCards(const ResultSource& source,
                                                            const ProvenanceSource& provenance);

// A case's cost, and that with the fewest experts that it can have read.
struct CostRange {
  Cost usual;
  Cost least;
};

using NamedCells = std::map<std::string, Cell>;

// `flops`, `bytes` and the rates that follow from them.
NamedCells WorkCells(const Cost& cost, double latency_s);
// `parameters` and `active_parameters`.
NamedCells SizeCells(const Ledger& ledger);

// For a row that no probe has run for: the roof of a like card or else of its datasheet, if either
// is known. `cells` has its device's name, its precision and its work. Gives whether it beats that
// roof.
bool AddBorrowedRoof(const CostRange& cost, double latency_s, std::span<const MeasuredCard> cards,
                     NamedCells& cells);

}  // namespace ridgeline
