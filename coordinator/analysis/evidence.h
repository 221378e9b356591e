#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <vector>

#include "coordinator/analysis/result_source.h"

namespace ridgeline {

// What lies behind rows, fetched only when a ratio needs it. After a fetch has failed, the answers
// are empty and status() says why.
class Evidence {
 public:
  // With no source, nothing lies behind any row.
  explicit Evidence(ProvenanceSource provenance = nullptr) : provenance_(std::move(provenance)) {}

  // How far the row's machine can drift between sweeps, which the row's own interval cannot show,
  // as the logarithm of a ratio. It is how much the probes of its ceilings varied.
  double DriftOf(const ResultRow& row);

  // The logarithm of B's latency over A's in each round. None unless the two took turns.
  std::vector<double> LogRatiosOf(const ResultRow& a, const ResultRow& b);

  const absl::Status& status() const { return status_; }

 private:
  v1::GetResultResponse Fetch(const ResultRow& row);

  ProvenanceSource provenance_;
  absl::Status status_;
  absl::flat_hash_map<std::vector<Cell>, double> drifts_;
};

// Whether they are two sides of one group of turns.
bool TookTurns(const ResultRow& a, const ResultRow& b);

}  // namespace ridgeline
