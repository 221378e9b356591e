#include "coordinator/analysis/serving.h"

#include <algorithm>
#include <cmath>

#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "coordinator/analysis/explanation.h"
#include "coordinator/analysis/same_case.h"

namespace ridgeline {
namespace {

std::optional<double> Condition(const v1::GetResultResponse& result, const char* name) {
  const auto found = result.conditions().find(name);
  return found != result.conditions().end() ? std::optional(found->second) : std::nullopt;
}

void AddPrefixCache(const v1::GetResultResponse& result, ServingExplanation& server) {
  const std::optional<double> hit = server.busiest.Number(col::kCacheHitFraction);
  const std::optional<double> known = Condition(result, kRepeatedFraction);
  if (!hit || !known || std::max(*hit, *known) < 0.01) return;
  const double repeated = std::max(*hit, *known);
  const auto computed = [](double share) { return std::max(1 - share, 0.01); };
  server.prefix_cache = {*hit, repeated, 1 / computed(*hit), computed(*hit) / computed(repeated)};
}

void AddModelledLimits(const ResultRow& judged, const v1::GetResultResponse& result,
                       ServingExplanation& server) {
  const CostModel model = CostModelOf(result.shape(), FormatsOf(judged), result.conditions());
  Ceilings ceilings = FromProto(result.ceilings());
  ceilings.elsewhere = RoofsElsewhere(result.conditions());
  const auto with_hits = [&](double hit) {
    return ComputedWork(WorkOf(judged), Condition(result, kWholePrompt), hit);
  };
  const Work work = with_hits(judged.Number(col::kCacheHitFraction).value_or(0));
  const Work steps{Phase::kDecode, work.prompt_end(), work.batch_size, work.new_tokens};
  server.compute_from_users = ComputeFromBatch(steps, model, ceilings);
  const auto floor_of = [&](Work part) {
    const Cost cost = model.At(part);
    return FloorsOf(cost, RoofsFor(ceilings, cost)).sum();
  };
  const auto prompt_floor_of = [&](const Work& whole) {
    return floor_of(
        {Phase::kPrefill, whole.sequence_length, whole.batch_size, 0, whole.cached_tokens});
  };
  server.prompt_share = prompt_floor_of(work) / floor_of(work);
  if (auto& cache = server.prefix_cache) {
    const Work ideal = with_hits(cache->repeated);
    cache->prompt_gain = prompt_floor_of(with_hits(0)) / prompt_floor_of(work);
    cache->further_prompt_gain = prompt_floor_of(work) / prompt_floor_of(ideal);
    cache->further_gain = floor_of(work) / floor_of(ideal);
  }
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
  if (!best.has_own_ceilings() && !best.Number(col::kCacheHitFraction)) return server;
  ASSIGN_OR_RETURN(const v1::GetResultResponse result, provenance(best));
  AddPrefixCache(result, server);
  if (best.has_own_ceilings()) AddModelledLimits(best, result, server);
  return server;
}

}  // namespace

Work ComputedWork(Work work, std::optional<double> whole_prompt, double hit) {
  const int64_t whole = std::max(std::llround(whole_prompt.value_or(work.prompt_end())), 1LL);
  work.cached_tokens = std::clamp<int64_t>(std::llround(hit * whole), 0, whole - 1);
  work.sequence_length = whole - work.cached_tokens;
  work.turns = 0;
  return work;
}

absl::StatusOr<std::vector<ServingExplanation>> ExplainServing(const Rows& rows,
                                                               const ProvenanceSource& provenance) {
  Rows served;
  std::ranges::copy_if(rows, std::back_inserter(served),
                       [](const ResultRow& row) { return row.phase().needs_server; });
  const Columns server = Without(CaseColumns(), {col::kBatchSize, col::kRequestRate});
  NearLengths lengths;
  const auto key_of = [&](const ResultRow& row) {
    return std::pair(CaseCells(lengths.Snapped(row), server), DeviceOf(row));
  };
  std::vector<ServingExplanation> explanations;
  for (const Rows& loads : GroupBy(served, key_of)) {
    ASSIGN_OR_RETURN(const auto one, Capture([&] { return ExplainServer(loads, provenance); }));
    explanations.push_back(one);
  }
  return explanations;
}

}  // namespace ridgeline
