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

  // Where requests repeat what came before. Each gain is of speed, by the floors if it has a
  // verdict.
  struct PrefixCache {
    double hit = 0;
    double repeated = 0;  // The most that `hit` could be.
    double prompt_gain = 1;
    double further_prompt_gain = 1;      // If it were.
    std::optional<double> further_gain;  // Of whole requests.
  };
  std::optional<PrefixCache> prefix_cache;
};

// One request, of whose whole prompt the server found the share `hit` in its cache.
Work ComputedWork(Work work, std::optional<double> whole_prompt, double hit);

// `rows` are the newest good result of each case. Those of other phases are passed over.
absl::StatusOr<std::vector<ServingExplanation>> ExplainServing(const Rows& rows,
                                                               const ProvenanceSource& provenance);

}  // namespace ridgeline
