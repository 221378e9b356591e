#pragma once

#include <string>

#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// What `bench` prints of its good results: a line for each, and the one thing that would help most.
absl::StatusOr<std::string> BenchText(const Rows& rows, const ProvenanceSource& provenance);

}  // namespace ridgeline
