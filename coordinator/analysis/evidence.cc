#include "coordinator/analysis/evidence.h"

#include "common/rpc/conversions.h"
#include "coordinator/analysis/typical_ceilings.h"

namespace ridgeline {

static bool TookTurns(const ResultRow& a, const ResultRow& b) {
  return !a.Text(col::kTurnGroup).empty() && a.At(col::kTurnGroup) == b.At(col::kTurnGroup) &&
         a.At(col::kResultId) != b.At(col::kResultId);
}

void Evidence::Expect(const Rows& rows) {
  for (const ResultRow& row : rows) {
    if (!row.Text(col::kTurnGroup).empty()) expected_.push_back(row.Count(col::kResultId));
  }
}

const v1::GetResultResponse& Evidence::operator()(const ResultRow& row) {
  const auto [entry, is_new] = details_.try_emplace(row.Count(col::kResultId));
  if (is_new && provenance_.of_row && status_.ok()) {
    absl::StatusOr<v1::GetResultResponse> response = provenance_(row);
    status_ = response.status();
    if (response.ok()) entry->second = *std::move(response);
  }
  return entry->second;
}

Rounds Evidence::RoundsOf(const ResultRow& row) {
  constexpr ptrdiff_t kMostAtOnce = 20'000;
  const int64_t id = row.Count(col::kResultId);
  if (!rounds_.contains(id) && provenance_.rounds && status_.ok()) {
    v1::GetRoundsRequest request;
    const auto last = expected_.begin() + std::min(std::ssize(expected_), kMostAtOnce);
    request.mutable_result_ids()->Assign(expected_.begin(), last);
    request.add_result_ids(id);
    expected_.erase(expected_.begin(), last);
    absl::StatusOr<v1::GetRoundsResponse> response = provenance_.rounds(request);
    status_ = response.status();
    if (!response.ok()) return {};
    for (v1::RoundMedians& one : *response->mutable_results()) rounds_[one.result_id()].Swap(&one);
  }
  const v1::RoundMedians& medians = rounds_[id];
  Rounds rounds;
  for (int i = 0; i < std::min(medians.rounds_size(), medians.latencies_s_size()); ++i)
    rounds[medians.rounds(i)] = medians.latencies_s(i);
  return rounds;
}

double Evidence::DriftOf(const ResultRow& row) {
  // Rows that agree in these have the same ceilings.
  static const Columns kKey = {col::kDeviceId, col::kPeakGflopsPerSec, col::kPeakGbytesPerSec,
                               col::kRoof};
  const auto [drift, is_new] = drifts_.try_emplace(row.Select(kKey));
  if (is_new)
    drift->second = Unsteadiness(FromProto((*this)(row).ceilings()), row.Text(col::kRoof));
  return drift->second;
}

std::vector<double> Evidence::LogRatiosOf(const ResultRow& a, const ResultRow& b) {
  return TookTurns(a, b) ? LogRatios(RoundsOf(a), RoundsOf(b)) : std::vector<double>();
}

}  // namespace ridgeline
