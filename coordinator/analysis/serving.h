#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// What limits one server on one device, for requests of one size.
struct ServingExplanation {
  Rows rows;  // From the lightest load.
  ResultRow busiest;
  // The rest need that one to have a verdict.
  std::optional<double> prompt_share;         // Of the least time that its work can take.
  std::optional<int64_t> compute_from_users;  // Of its decode steps.
  std::optional<int64_t> cache_fits_users;    // If the device's memory is known, with the next two.
  double cache_bytes = 0;                     // Of one user.
  int64_t memory_bytes = 0;
};

// `rows` are the newest good result of each case. Those of other phases are passed over.
absl::StatusOr<std::vector<ServingExplanation>> ExplainServing(const Rows& rows,
                                                               const ProvenanceSource& provenance);

}  // namespace ridgeline
