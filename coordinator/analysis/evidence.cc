#include "coordinator/analysis/evidence.h"

#include <array>

#include "common/rpc/conversions.h"
#include "coordinator/analysis/typical_ceilings.h"
#include "measure/statistics.h"

namespace ridgeline {

bool TookTurns(const ResultRow& a, const ResultRow& b) {
  return !a.Text("turn_group").empty() && a.At("turn_group") == b.At("turn_group") &&
         a.At("result_id") != b.At("result_id");
}

v1::GetResultResponse Evidence::Fetch(const ResultRow& row) {
  if (!provenance_ || !status_.ok()) return {};
  absl::StatusOr<v1::GetResultResponse> response = provenance_(row);
  status_ = response.status();
  return std::move(response).value_or(v1::GetResultResponse());
}

double Evidence::DriftOf(const ResultRow& row) {
  // Rows that agree in these have the same ceilings.
  constexpr std::array kKey = {"device_id", "peak_gflops_per_sec", "peak_gbytes_per_sec", "roof"};
  const auto [drift, is_new] = drifts_.try_emplace(row.Select(kKey));
  if (is_new) drift->second = Unsteadiness(FromProto(Fetch(row).ceilings()), row.Text("roof"));
  return drift->second;
}

std::vector<double> Evidence::LogRatiosOf(const ResultRow& a, const ResultRow& b) {
  if (!TookTurns(a, b)) return {};
  const auto rounds = [this](const ResultRow& row) {
    v1::Result result;
    result.mutable_samples()->Swap(Fetch(row).mutable_samples());
    return RoundMedians(SamplesOf(result));
  };
  return LogRatios(rounds(a), rounds(b));
}

}  // namespace ridgeline
