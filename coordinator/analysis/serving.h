#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "coordinator/analysis/result_row.h"
#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// What limits one server on one device, for requests of one size.
struct ServingExplanation {
  std::vector<ResultRow> rows;                // From the lightest load.
  std::optional<int64_t> compute_from_users;  // Of its decode steps.
  std::optional<int64_t> cache_fits_users;
  std::vector<std::string> findings;

  std::string Heading() const;
};

// `rows` are the newest good result of each case. Those of other phases are passed over.
absl::StatusOr<std::vector<ServingExplanation>> ExplainServing(const std::vector<ResultRow>& rows,
                                                               const ProvenanceSource& provenance);

// "20 users", or "3 requests a second on 8 slots".
std::string LoadText(const ResultRow& row);

}  // namespace ridgeline
