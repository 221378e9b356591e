#pragma once

#include <string>
#include <vector>

#include "coordinator/analysis/comparison.h"
#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// What differs between the two sides of these pairs besides their timings: tags, software, the
// host's settings, and ceilings that moved by over 5%. Each once, as "driver: 550.1 → 560.2".
absl::StatusOr<std::vector<std::string>> OtherDifferences(const std::vector<Pair>& pairs,
                                                          const ProvenanceSource& provenance);

}  // namespace ridgeline
