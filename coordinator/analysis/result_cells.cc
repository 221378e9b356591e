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
#include "coordinator/analysis/typical_ceilings.h"
#include "measure/matmul.h"
#include "measure/quantization.h"
#include "measure/roofline.h"
#include "measure/statistics.h"
#include "storage/columns.h"

namespace ridgeline {
namespace {

using storage::ResultCells;

// A median that is less sure than this, on each side, is flagged.
constexpr double kNoisyError = 0.1;

// The columns that `coordinator agents` and the view have in common. A case's column, such as the
// power limit that it asked for, is not the device's of that name.
ResultCells WhereCells(const storage::PlacedDevice& where) {
  const std::vector<std::string> columns = DeviceColumns();
  const std::vector<Cell> values = DeviceCells(where.device, where.host);
  ResultCells cells;
  for (size_t i = 0; i < columns.size(); ++i) {
    const storage::Column* column = storage::FindColumn(columns[i]);
    if (column != nullptr && column->of != storage::Column::Of::kCase)
      cells[columns[i]] = values[i];
  }
  return cells;
}

// NULL for a checkpoint that was never read.
Cell WorkloadOf(const v1::Setup& setup, const v1::Result& result) {
  if (IsMatmul(setup)) return kMatmulWorkload;
  if (!result.has_shape() && !setup.model().has_shape()) return TextOrNull(result.family());
  const std::string& family =
      (result.has_shape() ? result.shape() : setup.model().shape()).family();
  return family.empty() ? kGpt2Family : family;
}

ResultCells WhatCells(const storage::Job& job, const v1::Result& result, const v1::Device& device) {
  ResultCells cells;
  for (const Key& key : Keys()) cells[std::string(key.column)] = CellOf(key, job.setup, job.work);
  cells["workload"] = WorkloadOf(job.setup, result);
  cells["model_digest"] = TextOrNull(result.model_digest());
  if (job.setup.kv_type().empty() && !IsMatmul(job.setup))
    cells["kv_type"] = TextOrNull(std::string(OwnKvType(job.setup.precision())));
  cells["quantization"] = TextOrNull(result.quantization());
  if (job.setup.precision() == Name(Precision::kInt8) &&
      device.facts().contains(kQuantizationFact)) {
    cells["quantization"] = absl::StrReplaceAll(device.facts().at(kQuantizationFact),
                                                {{"kv=fp32", "kv=" + ExactText(cells["kv_type"])}});
  }
  cells["engine"] = EngineOf(job.setup);
  if (job.setup.engine().empty()) return cells;
  cells["quantization"] = TextOrNull(result.quantization());
  const bool is_unknown = std::ranges::count(result.flags(), kPrecisionUnknownFlag) > 0;
  if (is_unknown) cells["precision"] = {};
  // In any other precision, llama.cpp is started with its usual one.
  if (job.setup.kv_type().empty() && !job.setup.precision().empty() &&
      !IsOwnPrecision(job.setup.precision()))
    cells["kv_type"] = std::string(Name(KvType::kFp16));
  if (is_unknown || (result.conditions().contains(kKvTypeUnknown) && !IsMatmul(job.setup) &&
                     TraitsOf(ParsePhase(job.work.phase())).uses_cache))
    cells["kv_type"] = TextOrNull(job.setup.kv_type());
  return cells;
}

ResultCells TimeCells(const Summary& summary) {
  ResultCells cells = {{"latency_s", summary.median},
                       {"latency_mean_s", summary.mean},
                       {"latency_p90_s", CellOf(summary.p90)},
                       {"latency_p99_s", CellOf(summary.p99)}};
  if (summary.interval) {
    cells["latency_low_s"] = summary.interval->low;
    cells["latency_high_s"] = summary.interval->high;
  }
  return cells;
}

Cost CostOfJob(const storage::Job& job, const v1::Result& result) {
  return CostAsRun(result.shape(), ParseFormats(job.setup.precision(), job.setup.kv_type()),
                   FromProto(job.work), result.conditions());
}

Ceilings CeilingsOfJob(const storage::Job& job, const v1::Result& result) {
  return CeilingsAsRun(FromProto(result.ceilings()), ParseKernels(job.setup.kernels()), result);
}

// The median share of the roof that the device had at each moment.
double ShareOfMoments(const v1::Result& result, const Cost& cost, const Roofs& best) {
  std::vector<double> shares;
  for (const v1::Moment& moment : result.moments()) {
    Roofs roofs = best;
    if (moment.flops_per_second() > 0) roofs.flops_per_second = moment.flops_per_second();
    if (moment.bytes_per_second() > 0) roofs.bytes_per_second = moment.bytes_per_second();
    shares.push_back(FloorsOf(cost, roofs).sum() / moment.latency_s());
  }
  return Median(std::move(shares));
}

ResultCells RooflineCells(const storage::Job& job, const v1::Result& result, double latency_s,
                          std::set<std::string>& flags) {
  const Cost cost = CostOfJob(job, result);
  ResultCells cells = {{"flops", int64_t{std::llround(cost.flops())}},
                       {"bytes", int64_t{std::llround(cost.bytes())}},
                       {"intensity", cost.flops() / cost.bytes()},
                       {"gflops_per_sec", cost.flops() / latency_s / 1e9},
                       {"gbytes_per_sec", cost.bytes() / latency_s / 1e9}};
  if (!result.has_ceilings()) return cells;
  const Ceilings ceilings = CeilingsOfJob(job, result);
  const Roofs roofs = RoofsFor(ceilings, cost);
  Verdict verdict = Judge(cost, roofs, latency_s);
  if (verdict.roof_fraction > kImpossibleRoofFraction) flags.insert("above-roof");
  if (ceilings.contended) flags.insert("ceilings-contended");
  if (result.moments_size() >= kFewestMoments) {
    const double share = ShareOfMoments(result, cost, roofs);
    cells["ceiling_share"] = verdict.roof_fraction / share;
    verdict = JudgeShare(cost, roofs, share);
  } else if (verdict.bound == "software" &&
             Judge(cost, RoofsFor(TypicalCeilings(ceilings), cost), latency_s).bound !=
                 "software") {
    flags.insert(kUnsteadyFlag);
  }
  cells.insert({{"peak_gflops_per_sec", roofs.flops_per_second / 1e9},
                {"peak_gbytes_per_sec", roofs.bytes_per_second / 1e9},
                {"arithmetic", TextOrNull(ArithmeticOf(result, FromProto(result.ceilings())))},
                {"roof", std::string(verdict.roof)},
                {"roof_fraction", verdict.roof_fraction},
                {"bound", std::string(verdict.bound)}});
  return cells;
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
  ResultCells cells = {{"requests_per_sec", serving.requests_per_sec()},
                       {"tokens_per_sec", serving.requests_per_sec() * work.new_tokens()},
                       {"failed_requests", result.samples_size() - std::ssize(SamplesOf(result))}};
  for (const auto& [name, times] :
       {std::pair<std::string, std::vector<double>&>("ttft", ttfts), {"tpot", tpots}}) {
    if (!times.empty()) cells[name + "_s"] = Median(times);
    if (std::ssize(times) >= kSamplesForP99) cells[name + "_p99_s"] = Quantile(times, 0.99);
  }
  if (serving.has_itl_p99_s()) cells["itl_p99_s"] = serving.itl_p99_s();
  if (serving.has_percentile_needs_s()) cells["percentile_needs_s"] = serving.percentile_needs_s();
  return cells;
}

// A server is judged as a batch of the requests that it has in hand, in the time that it takes to
// finish that many.
std::pair<storage::Job, double> AsOneBatch(storage::Job job, const v1::Result& result,
                                           double mean_latency_s) {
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
  ResultCells cells = {{"peak_memory_bytes", CountOrNull(result.peak_memory_bytes())}};
  if (result.has_perplexity()) cells["perplexity"] = result.perplexity();
  if (result.has_utilization()) cells["utilization"] = result.utilization();
  if (result.conditions().contains(kAcceptance))
    cells["acceptance"] = result.conditions().at(kAcceptance);
  if (const auto replayed = WasReplayed(result.conditions()))
    cells["replayed"] = int64_t{*replayed};
  cells["counters_error"] = TextOrNull(result.counters_error());
  const v1::Counters& counters = result.counters();
  if (counters.has_cycles()) cells["cycles"] = counters.cycles();
  if (counters.has_instructions()) cells["instructions"] = counters.instructions();
  if (counters.has_cache_misses()) cells["cache_misses"] = counters.cache_misses();
  if (result.has_energy()) {
    cells.insert({{"power_w", result.energy().power_w()},
                  {"power_scope", result.energy().scope()},
                  {"joules_per_token", result.energy().joules_per_token()}});
  }
  return cells;
}

}  // namespace

ResultCells CellsOf(const storage::Job& job, const v1::Result& result,
                    const storage::PlacedDevice& where, absl::Time now) {
  const std::vector<Sample> samples = SamplesOf(result);
  std::set<std::string> flags(result.flags().begin(), result.flags().end());

  ResultCells cells = WhereCells(where);
  cells.merge(WhatCells(job, result, where.device));
  cells["measured_at"] =
      FormatUtc(samples.empty() ? now : absl::FromUnixNanos(samples.back().unix_ns));
  if (!job.setup.engine().empty()) {
    cells["engine_version"] = TextOrNull(result.engine_version());
    cells["engine_declaration"] = TextOrNull(result.engine_declaration());
  }
  cells["status"] = result.status();
  cells["error"] = TextOrNull(result.error());
  if (result.has_logit_error()) cells["logit_error"] = result.logit_error();
  // A case that did not finish keeps its samples, but they make no figure.
  if (result.status() == "ok") {
    const Summary summary = Summarize(samples);
    cells["samples"] = std::ssize(samples);
    cells["turn_group"] = TextOrNull(result.turn_group());
    cells.merge(TimeCells(summary));
    cells.merge(CostCells(result));
    if (IsMatmul(job.setup)) {
      cells.insert({{"flops", kMatmulBlockFlops},
                    {"gflops_per_sec", kMatmulBlockFlops / summary.median / 1e9}});
    } else {
      if (result.has_serving()) cells.merge(ServingCells(job.work, result));
      cells.emplace("tokens_per_sec", TokensPerLatency(FromProto(job.work)) / summary.median);
      const auto [judged, seconds] = result.has_serving() ? AsOneBatch(job, result, summary.mean)
                                                          : std::pair(job, summary.median);
      if (!result.has_logit_error() && !job.setup.engine().empty()) flags.insert("unchecked");
      if (HasKnownCost(result)) cells.merge(RooflineCells(judged, result, seconds, flags));
    }
    if (RelativeError(summary) > kNoisyError) flags.insert("noisy");
  }
  cells["flags"] = TextOrNull(absl::StrJoin(flags, ","));
  return cells;
}

v1::Result WithOperatorCosts(const storage::Job& job, v1::Result result) {
  for (v1::OperatorProfile& op : *result.mutable_operators()) {
    // It keeps the whole run's working set, from whose level every operator is fed.
    Cost cost = CostOfJob(job, result);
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
