#include "coordinator/analysis/serving.h"

#include <algorithm>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "coordinator/analysis/explanation.h"
#include "coordinator/analysis/same_case.h"

namespace ridgeline {
namespace {

void AddModelledLimits(const ResultRow& judged, const v1::GetResultResponse& result,
                       ServingExplanation& server) {
  const CostModel model = CostModelOf(result.shape(), FormatsOf(judged), result.conditions());
  Ceilings ceilings = FromProto(result.ceilings());
  ceilings.elsewhere = RoofsElsewhere(result.conditions());
  const Work work = WorkOf(judged);
  const Work steps{Phase::kDecode, work.sequence_length, work.batch_size, work.new_tokens};
  server.compute_from_users = ComputeFromBatch(steps, model, ceilings);
  const auto floor_of = [&](Work part) {
    const Cost cost = model.At(part);
    return FloorsOf(cost, RoofsFor(ceilings, cost)).sum();
  };
  server.prompt_share =
      floor_of({Phase::kPrefill, work.sequence_length, work.batch_size}) / floor_of(work);
  if (!result.device().has_memory_bytes() || !model.ledger.places.empty()) return;
  server.memory_bytes = result.device().memory_bytes();
  server.cache_bytes = model.SequenceBytes(work.positions());
  const double room = result.device().memory_bytes() - model.ledger.MatrixBytes();
  server.cache_fits_users = static_cast<int64_t>(std::clamp(room / server.cache_bytes, 0.0, 1e15));
}

absl::StatusOr<ServingExplanation> ExplainServer(Rows rows, const ProvenanceSource& provenance) {
  std::ranges::sort(rows, {}, [](const ResultRow& row) {
    return row.Select({col::kRequestRate, col::kBatchSize});
  });
  const ResultRow best = std::ranges::max(
      rows, {}, [](const ResultRow& row) { return row.Number(col::kTokensPerSec); });
  ServingExplanation server{rows, best};
  if (!best.has_own_ceilings()) return server;
  ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(best));
  AddModelledLimits(best, result, server);
  return server;
}

}  // namespace

absl::StatusOr<std::vector<ServingExplanation>> ExplainServing(const Rows& rows,
                                                               const ProvenanceSource& provenance) {
  Rows served;
  std::ranges::copy_if(rows, std::back_inserter(served),
                       [](const ResultRow& row) { return row.phase().needs_server; });
  const Columns server = Without(CaseColumns(), {col::kBatchSize, col::kRequestRate});
  const auto key_of = [&](const ResultRow& row) {
    return std::pair(row.Select(server), DeviceOf(row));
  };
  std::vector<ServingExplanation> explanations;
  for (const Rows& loads : GroupBy(served, key_of)) {
    ASSIGN_OR_RETURN(const auto one, Capture([&] { return ExplainServer(loads, provenance); }));
    explanations.push_back(one);
  }
  return explanations;
}

}  // namespace ridgeline
