#include "coordinator/analysis/result_cells.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <cmath>
#include <set>

#include "common/rpc/case_fields.h"
#include "common/rpc/conversions.h"
#include "common/rpc/device_rows.h"
#include "common/rpc/engine_offers.h"
#include "common/system/clock.h"
#include "coordinator/analysis/serving.h"
#include "coordinator/analysis/typical_ceilings.h"
#include "measure/columns.h"
#include "measure/matmul.h"
#include "measure/quantization.h"
#include "measure/roofline.h"
#include "measure/statistics.h"

namespace ridgeline {
namespace {

using storage::ResultCells;

// A median that is less sure than this, on each side, is flagged.
constexpr double kNoisyError = 0.1;

// Nothing unless it is a possible count or share.
std::optional<double> ConditionOf(const v1::Result& result, std::string_view name) {
  const auto found = result.conditions().find(name);
  return found != result.conditions().end() && found->second >= 0 &&
                 found->second <= kLargestShape.context
             ? std::optional(found->second)
             : std::nullopt;
}

// With the lengths that a server counted.
storage::Job AsCounted(storage::Job job, const v1::Result& result) {
  if (const auto length = ConditionOf(result, kCountedLength))
    job.work.set_sequence_length(std::max(std::llround(*length), 1LL));
  if (const auto made = ConditionOf(result, kCountedNewTokens))
    job.work.set_new_tokens(std::max(std::llround(*made), 1LL));
  return job;
}

// The columns that `coordinator agents` and the view have in common. A case's column, such as the
// power limit that it asked for, is not the device's of that name.
ResultCells WhereCells(const storage::PlacedDevice& where) {
  const Columns columns = DeviceColumns();
  const std::vector<Cell> values = DeviceCells(where.device, where.host);
  ResultCells cells;
  for (size_t i = 0; i < columns.size(); ++i) {
    const Column* column = FindColumn(columns[i]);
    if (column != nullptr && column->of != Of::kCase) cells[columns[i]] = values[i];
  }
  return cells;
}

// NULL for a checkpoint that was never read.
Cell WorkloadOf(const v1::Setup& setup, const v1::Result& result) {
  if (!HasModel(setup)) return kMatmulWorkload;
  const bool was_read = HasArchitecture(result.shape());
  if (!was_read && !setup.model().has_shape()) return TextOrNull(result.family());
  const std::string& family = (was_read ? result.shape() : setup.model().shape()).family();
  return family.empty() ? kGpt2Family : family;
}

ResultCells WhatCells(const storage::Job& job, const v1::Result& result, const v1::Device& device) {
  ResultCells cells;
  for (const Key& key : Keys()) cells[std::string(key.column)] = CellOf(key, job.setup, job.work);
  if (ConditionOf(result, kCountedLength)) cells[col::kSequenceLength] = job.work.sequence_length();
  cells[col::kWorkload] = WorkloadOf(job.setup, result);
  cells[col::kModelDigest] = TextOrNull(result.model_digest());
  if (job.setup.kv_type().empty() && HasModel(job.setup))
    cells[col::kKvType] = TextOrNull(std::string(OwnKvType(job.setup.precision())));
  cells[col::kQuantization] = TextOrNull(result.quantization());
  if (job.setup.precision() == Name(Precision::kInt8) &&
      device.facts().contains(kQuantizationFact)) {
    cells[col::kQuantization] =
        absl::StrReplaceAll(device.facts().at(kQuantizationFact),
                            {{"kv=fp32", "kv=" + ExactText(cells[col::kKvType])}});
  }
  cells[col::kEngine] = EngineOf(job.setup);
  if (job.setup.engine().empty()) return cells;
  cells[col::kQuantization] = TextOrNull(result.quantization());
  const bool is_unknown = std::ranges::count(result.flags(), kPrecisionUnknownFlag) > 0;
  if (is_unknown) cells[col::kPrecision] = {};
  // In any other precision, llama.cpp is started with its usual one.
  if (job.setup.kv_type().empty() && !job.setup.precision().empty() &&
      !IsOwnPrecision(job.setup.precision()))
    cells[col::kKvType] = std::string(Name(KvType::kFp16));
  if (is_unknown || (result.conditions().contains(kKvTypeUnknown) && HasModel(job.setup) &&
                     TraitsOf(ParsePhase(job.work.phase())).uses_cache))
    cells[col::kKvType] = TextOrNull(job.setup.kv_type());
  return cells;
}

ResultCells TimeCells(const Summary& summary) {
  ResultCells cells = {{col::kLatencyS, summary.median},
                       {col::kLatencyMeanS, summary.mean},
                       {col::kLatencyP90S, CellOf(summary.p90)},
                       {col::kLatencyP99S, CellOf(summary.p99)}};
  if (summary.interval) {
    cells[col::kLatencyLowS] = summary.interval->low;
    cells[col::kLatencyHighS] = summary.interval->high;
  }
  return cells;
}

CostModel CostModelOfJob(const storage::Job& job, const v1::Result& result) {
  return CostModelOf(result.shape(), FormatsAsRun(job.setup.precision(), job.setup.kv_type()),
                     result.conditions());
}

Ceilings CeilingsOfJob(const storage::Job& job, const v1::Result& result) {
  return CeilingsAsRun(FromProto(result.ceilings()), ParseKernels(job.setup.kernels()), result);
}

// The median share of the roof that the device had at each moment.
double ShareOfMoments(const v1::Result& result, const Cost& cost, const Ceilings& ceilings) {
  const Roofs best = RoofsFor(ceilings, cost);
  std::vector<double> shares;
  for (const v1::Moment& moment : result.moments()) {
    Roofs roofs = best;
    if (moment.flops_per_second() > 0) roofs.flops_per_second = moment.flops_per_second();
    if (moment.bytes_per_second() > 0)
      roofs.bytes_per_second = BandwidthFor(ceilings, cost, moment.bytes_per_second());
    shares.push_back(FloorsOf(cost, roofs).sum() / moment.latency_s());
  }
  return Median(std::move(shares));
}

ResultCells MeasuredRoofCells(const storage::Job& job, const v1::Result& result,
                              const CostRange& range, double latency_s,
                              std::set<std::string>& flags) {
  const Cost& cost = range.usual;
  ResultCells cells = {{col::kCeilingBasis, kMeasuredBasis}};
  const Ceilings ceilings = CeilingsOfJob(job, result);
  const Roofs roofs = RoofsFor(ceilings, cost);
  Verdict verdict = Judge(cost, roofs, latency_s);
  Verdict at_least = Judge(range.least, RoofsFor(ceilings, range.least), latency_s);
  if (at_least.roof_fraction > kImpossibleRoofFraction) flags.insert("above-roof");
  if (ceilings.contended) flags.insert("ceilings-contended");
  if (result.moments_size() >= kFewestMoments) {
    const double share = ShareOfMoments(result, cost, ceilings);
    cells[col::kCeilingShare] = verdict.roof_fraction / share;
    at_least = JudgeShare(range.least, RoofsFor(ceilings, range.least),
                          at_least.roof_fraction * share / verdict.roof_fraction);
    verdict = JudgeShare(cost, roofs, share);
  } else if (verdict.bound == "software" &&
             Judge(cost, RoofsFor(TypicalCeilings(ceilings), cost), latency_s).bound !=
                 "software") {
    flags.insert(kUnsteadyFlag);
  }
  verdict = Agreed(verdict, at_least);
  cells.insert({{col::kPeakGflopsPerSec, roofs.flops_per_second / 1e9},
                {col::kPeakGbytesPerSec, roofs.bytes_per_second / 1e9},
                {col::kArithmetic, TextOrNull(ArithmeticOf(result, FromProto(result.ceilings())))},
                {col::kRoof, std::string(verdict.roof)},
                {col::kRoofFraction, verdict.roof_fraction},
                {col::kBound, std::string(verdict.bound)}});
  return cells;
}

// Adds all that follows from the model's ledger to a row that has its place and its case.
void AddCostCells(const storage::Job& job, const v1::Result& result, double latency_s,
                  std::span<const MeasuredCard> cards, ResultCells& cells,
                  std::set<std::string>& flags) {
  const CostModel model = CostModelOfJob(job, result);
  const Work work = FromProto(job.work);
  const bool is_split = !model.ledger.places.empty();
  cells.merge(SizeCells(model.ledger));
  if (cells[col::kBackend] == Cell("cpu")) {
    cells[col::kGpuShare] = 0.0;
  } else if (is_split || result.has_ceilings()) {
    cells[col::kGpuShare] = model.ledger.GpuShare();
  }
  if (!model.ledger.IsSureAt(work.positions())) {
    flags.insert(kWindowUnknownFlag);
    cells[col::kCostNote] = Concat("its header does not say which layers see over ",
                                   model.ledger.sure_positions, " positions");
    return;
  }
  const CostRange cost{CostAsRun(model, work, result.conditions()),
                       LeastCost(model, work, result.conditions())};
  cells.merge(WorkCells(cost.usual, latency_s));
  cells[col::kCostBasis] = std::string(Name(model.ledger.basis));
  if (flags.contains(kPartlyOnCpuFlag)) {
    if (result.cost_note().empty())
      cells[col::kCostNote] = is_split ? "at 32 rows or more, llama.cpp may copy the host's "
                                         "weights to the GPU; --no-op-offload stops that"
                                       : "the server's buffers do not show where its weights lie";
  } else if (result.has_ceilings()) {
    cells.merge(MeasuredRoofCells(job, result, cost, latency_s, flags));
  } else if (BorrowsRoof(job, result, ExactText(cells[col::kBackend])) &&
             AddBorrowedRoof(cost, latency_s, cards, cells)) {
    flags.insert("above-roof");
  }
}

ResultCells ServingCells(const v1::Work& work, const v1::Result& result) {
  const v1::Serving& serving = result.serving();
  std::vector<double> ttfts;
  std::vector<double> tpots;
  for (const v1::Sample& request : result.samples()) {
    if (!request.error().empty() || request.ttft_s() == 0) continue;
    ttfts.push_back(request.ttft_s());
    if (request.tokens() > 1)
      tpots.push_back((request.latency_s() - request.ttft_s()) / (request.tokens() - 1));
  }
  ResultCells cells = {
      {col::kRequestsPerSec, serving.requests_per_sec()},
      {col::kTokensPerSec, serving.requests_per_sec() *
                               ConditionOf(result, kCountedNewTokens).value_or(work.new_tokens())},
      {col::kCacheHitFraction, CellOf(ConditionOf(result, col::kCacheHitFraction.name))},
      {col::kFailedRequests, result.samples_size() - std::ssize(SamplesOf(result))}};
  for (const auto& [name, times] :
       {std::pair<std::string, std::vector<double>&>("ttft", ttfts), {"tpot", tpots}}) {
    if (!times.empty()) cells[name + "_s"] = Median(times);
    if (std::ssize(times) >= kSamplesForP99) cells[name + "_p99_s"] = Quantile(times, 0.99);
  }
  if (serving.has_itl_p99_s()) cells[col::kItlP99S] = serving.itl_p99_s();
  if (serving.has_percentile_needs_s())
    cells[col::kPercentileNeedsS] = serving.percentile_needs_s();
  return cells;
}

// A server is judged as a batch of the requests in hand, in the time it takes to finish that many.
std::pair<storage::Job, double> AsOneBatch(storage::Job job, const v1::Result& result,
                                           double mean_latency_s) {
  job.work = ToProto(ComputedWork(FromProto(job.work), ConditionOf(result, kWholePrompt),
                                  ConditionOf(result, col::kCacheHitFraction.name).value_or(0)));
  const double requests_per_sec = result.serving().requests_per_sec();
  double in_hand = requests_per_sec * mean_latency_s;
  if (const auto most = result.conditions().find(kMostAtOnce); most != result.conditions().end())
    in_hand = std::fmin(in_hand, std::fmax(most->second, 1));  // The others were waiting.
  job.work.set_batch_size(
      std::clamp<int64_t>(std::llround(std::min(in_hand, 1e6)), 1, job.work.batch_size()));
  const double seconds = in_hand < 1 ? mean_latency_s : job.work.batch_size() / requests_per_sec;
  return {std::move(job), seconds};
}

ResultCells CostCells(const v1::Result& result) {
  ResultCells cells = {{col::kPeakMemoryBytes, CountOrNull(result.peak_memory_bytes())}};
  if (result.has_perplexity()) cells[col::kPerplexity] = result.perplexity();
  if (result.has_utilization()) cells[col::kUtilization] = result.utilization();
  if (const auto flash = ConditionOf(result, col::kFlashAttn.name))
    cells[col::kFlashAttn] = int64_t{*flash > 0};
  if (result.conditions().contains(kAcceptance))
    cells[col::kAcceptance] = result.conditions().at(kAcceptance);
  if (const auto replayed = WasReplayed(result.conditions()))
    cells[col::kReplayed] = int64_t{*replayed};
  cells[col::kCountersError] = TextOrNull(result.counters_error());
  const v1::Counters& counters = result.counters();
  if (counters.has_cycles()) cells[col::kCycles] = counters.cycles();
  if (counters.has_instructions()) cells[col::kInstructions] = counters.instructions();
  if (counters.has_cache_misses()) cells[col::kCacheMisses] = counters.cache_misses();
  if (result.has_energy()) {
    cells.insert({{col::kPowerW, result.energy().power_w()},
                  {col::kPowerScope, result.energy().scope()},
                  {col::kJoulesPerToken, result.energy().joules_per_token()}});
  }
  return cells;
}

}  // namespace

bool BorrowsRoof(const storage::Job& job, const v1::Result& result, std::string_view backend) {
  return HasKnownCost(result) && !result.has_ceilings() && backend != "cpu" &&
         job.setup.power_limit_w() == 0 && !HasFlag(result, kSeveralGpusFlag) &&
         !HasFlag(result, "mig");
}

ResultCells CellsOf(const storage::Job& asked, const v1::Result& result,
                    const storage::PlacedDevice& where, absl::Time now,
                    std::span<const MeasuredCard> cards) {
  const storage::Job job = AsCounted(asked, result);
  const std::vector<Sample> samples = SamplesOf(result);
  std::set<std::string> flags(result.flags().begin(), result.flags().end());

  ResultCells cells = WhereCells(where);
  cells.merge(WhatCells(job, result, where.device));
  cells[col::kMeasuredAt] =
      FormatUtc(samples.empty() ? now : absl::FromUnixNanos(samples.back().unix_ns));
  if (!job.setup.engine().empty()) {
    cells[col::kEngineVersion] = TextOrNull(result.engine_version());
    cells[col::kEngineDeclaration] = TextOrNull(result.engine_declaration());
  }
  cells[col::kStatus] = result.status();
  cells[col::kError] = TextOrNull(result.error());
  if (result.has_logit_error()) cells[col::kLogitError] = result.logit_error();
  // A case that did not finish keeps its samples, but they make no figure.
  if (result.status() == "ok") {
    const Summary summary = Summarize(samples);
    cells[col::kSamples] = std::ssize(samples);
    cells[col::kTurnGroup] = TextOrNull(result.turn_group());
    cells.merge(TimeCells(summary));
    cells.merge(CostCells(result));
    if (!HasModel(job.setup)) {
      cells.insert({{col::kFlops, kMatmulBlockFlops},
                    {col::kGflopsPerSec, kMatmulBlockFlops / summary.median / 1e9}});
    } else {
      if (result.has_serving()) cells.merge(ServingCells(job.work, result));
      cells.emplace(col::kTokensPerSec, TokensPerLatency(FromProto(job.work)) / summary.median);
      const auto [judged, seconds] = result.has_serving() ? AsOneBatch(job, result, summary.mean)
                                                          : std::pair(job, summary.median);
      if (!result.has_logit_error() && !job.setup.engine().empty()) flags.insert("unchecked");
      cells[col::kCostNote] = TextOrNull(result.cost_note());
      if (ConditionOf(result, kRepeatedFraction) && cells[col::kCacheHitFraction].index() == 0) {
        cells[col::kCostNote] = "nothing tells how much of its prompts the server computed";
      } else if (HasKnownCost(result)) {
        AddCostCells(judged, result, seconds, cards, cells, flags);
      }
    }
    if (RelativeError(summary) > kNoisyError) flags.insert("noisy");
  }
  cells[col::kFlags] = TextOrNull(absl::StrJoin(flags, ","));
  return cells;
}

v1::Result WithOperatorCosts(const storage::Job& job, v1::Result result) {
  for (v1::OperatorProfile& op : *result.mutable_operators()) {
    // It keeps the whole run's working set, from whose level every operator is fed.
    Cost cost = CostAsRun(CostModelOfJob(job, result), FromProto(job.work), result.conditions());
    std::erase_if(cost.operators,
                  [&](const OperatorCost& entry) { return Name(entry.op) != op.name(); });
    op.set_flops(cost.flops());
    op.set_bytes(cost.bytes());
    if (!result.has_ceilings() || cost.operators.empty() || !(op.seconds() > 0)) continue;
    const Verdict verdict = Judge(cost, RoofsFor(CeilingsOfJob(job, result), cost), op.seconds());
    op.set_roof(verdict.roof);
    op.set_roof_fraction(verdict.roof_fraction);
    op.set_bound(verdict.bound);
  }
  return result;
}

}  // namespace ridgeline
