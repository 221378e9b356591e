#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <map>
#include <vector>

#include "coordinator/analysis/result_source.h"
#include "measure/statistics.h"

namespace ridgeline {

// What lies behind rows, fetched only when a ratio needs it. After a fetch has failed, the answers
// are empty and status() says why.
class Evidence {
 public:
  // With no source, nothing lies behind any row.
  explicit Evidence(ProvenanceSource provenance = {}) : provenance_(std::move(provenance)) {}

  // If any row's rounds are needed, those of these are fetched along with them.
  void Expect(const Rows& rows);

  // All that lies behind one row. It is kept.
  const v1::GetResultResponse& operator()(const ResultRow& row);

  // How far the row's machine can drift between sweeps, which the row's own interval cannot show,
  // as the logarithm of a ratio. It is how much the probes of its ceilings varied.
  double DriftOf(const ResultRow& row);

  // The logarithm of B's latency over A's in each round. None unless the two took turns.
  std::vector<double> LogRatiosOf(const ResultRow& a, const ResultRow& b);

  const absl::Status& status() const { return status_; }

 private:
  Rounds RoundsOf(const ResultRow& row);

  ProvenanceSource provenance_;
  absl::Status status_;
  std::vector<int64_t> expected_;
  std::map<int64_t, v1::GetResultResponse> details_;
  absl::flat_hash_map<int64_t, v1::RoundMedians> rounds_;
  absl::flat_hash_map<std::vector<Cell>, double> drifts_;
};

}  // namespace ridgeline
