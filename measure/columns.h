#pragma once

#include "measure/column.h"

// The table of columns, in the view's order: a new one goes last. The view, its migrations, filters
// and headings come from it, and a test holds docs/results.md to it.
namespace ridgeline::col {

using enum Of;
using Text = TypedColumn<ColumnType::kText>;
using Integer = TypedColumn<ColumnType::kInteger>;
using Real = TypedColumn<ColumnType::kReal>;

inline const Integer kSweepId("sweep_id", "The sweep's number in this database",
                              {.tells_repeats_apart = true});
inline const Text kSweepName("sweep_name", "The sweep's name",
                             {.of = kSweep, .tells_repeats_apart = true});
inline const Text kSource("source", "ridgeline, or the tool that an imported row came from",
                          {.of = kSweep});
inline const Text kMeasuredAt("measured_at", "The end of the last sample, on the agent's clock",
                              {.tells_repeats_apart = true});
inline const Text kRidgelineVersion("ridgeline_version", "The agent's release",
                                    {.of = kPlace, .tells_repeats_apart = true});
inline const Text kAgent("agent", "The machine's name", {.of = kPlace});
inline const Text kLabels("labels", "The machine's labels, as a JSON object", {.of = kPlace});
inline const Text kHardwareId("hardware_id", "The piece of hardware", {.of = kPlace});
inline const Text kDeviceId("device_id", "The hardware with its back end", {.of = kPlace});
inline const Text kDeviceName("device_name", "The device's name at that moment", {.of = kPlace});
inline const Text kDeviceKind("device_kind", "Such as cpu or discrete-gpu", {.of = kPlace});
inline const Text kVendor("vendor", "The device's maker", {.of = kPlace});
inline const Text kBackend("backend", "How the engine reached the device", {.of = kPlace});
inline const Text kDriver("driver", "The device's driver, with its version",
                          {.of = kPlace, .tells_repeats_apart = true});
inline const Text kEngineVersion("engine_version", "What the engine reports as its version",
                                 {.of = kPlace, .tells_repeats_apart = true});
inline const Text kWorkload("workload", "The model's family, or matmul", {.of = kCase});
inline const Text kModel("model", "The model's name", {.of = kCase});
inline const Text kModelDigest("model_digest", "Tells unlike models of one name apart",
                               {.of = kCase});
inline const Text kWeights("weights", "pretrained or random", {.of = kCase});
inline const Text kPhase("phase", "What is timed", {.of = kCase});
inline const Text kPrecision("precision", "That of the weights", {.of = kCase});
inline const Text kQuantization("quantization", "What ran, in a quantized precision",
                                {.of = kCase});
inline const Text kKernels("kernels", "Such as tuned or plain", {.of = kCase});
inline const Integer kThreads("threads", "The count used, on a CPU", {.of = kCase});
inline const Integer kSequenceLength("sequence_length", "The tokens of each prompt",
                                     {.of = kCase, .heading = "seq"});
inline const Integer kBatchSize("batch_size", "The sequences, or a server's users",
                                {.of = kCase, .heading = "batch"});
inline const Integer kNewTokens("new_tokens", "The tokens made for each sequence",
                                {.of = kCase, .heading = "new"});
inline const Text kStatus("status", "ok, failed, timeout, skipped or cancelled");
inline const Text kError("error", "The cause of any status but ok");
inline const Text kFlags("flags", "Warnings, sorted and comma-separated");
inline const Real kLogitError("logit_error", "How far the kernels were from the reference pass");
inline const Integer kSamples("samples", "The count of timed runs");
inline const Real kLatencyS("latency_s", "Their median",
                            {.unit = "s", .heading = "latency", .title = "Latency (s)"});
inline const Real kLatencyMeanS("latency_mean_s", "Their mean", {.unit = "s", .heading = "mean"});
inline const Real kLatencyP90S("latency_p90_s", "Their 90th percentile, from 20 samples on",
                               {.unit = "s", .heading = "p90"});
inline const Real kLatencyP99S("latency_p99_s", "Their 99th percentile, from 200 samples on",
                               {.unit = "s", .heading = "p99"});
inline const Real kLatencyLowS("latency_low_s", "The lower end of the median's 95% interval",
                               {.unit = "s", .heading = "low"});
inline const Real kLatencyHighS("latency_high_s", "Its upper end",
                                {.unit = "s", .heading = "high"});
inline const Real kTokensPerSec("tokens_per_sec", "The rate, as each phase defines it",
                                {.unit = "tokens/s",
                                 .heading = "tokens/s",
                                 .title = "Throughput (tokens/s)"});
inline const Integer kFlops("flops", "The modelled work of one latency_s", {.unit = "FLOP"});
inline const Integer kBytes("bytes", "Its modelled traffic", {.unit = "B"});
inline const Real kIntensity("intensity", "flops over bytes",
                             {.unit = "FLOP/B", .title = "Arithmetic intensity (FLOP/byte)"});
inline const Real kGflopsPerSec("gflops_per_sec", "flops over latency_s",
                                {.unit = "GFLOP/s", .title = "GFLOP/s"});
inline const Real kGbytesPerSec("gbytes_per_sec", "bytes over latency_s",
                                {.unit = "GB/s", .title = "GB/s"});
inline const Real kPeakGflopsPerSec("peak_gflops_per_sec", "The compute ceiling at its best",
                                    {.unit = "GFLOP/s"});
inline const Real kPeakGbytesPerSec("peak_gbytes_per_sec", "The bandwidth ceiling at its best",
                                    {.unit = "GB/s"});
inline const Text kRoof("roof", "The ceiling that sets the least time");
inline const Real kRoofFraction("roof_fraction", "That least time over latency_s",
                                {.heading = "of roof", .title = "Share of the roof"});
inline const Text kBound("bound", "The verdict");
inline const Integer kPeakMemoryBytes("peak_memory_bytes",
                                      "The high-water mark during the timed runs", {.unit = "B"});
inline const Real kUtilization("utilization", "How busy the device was");
inline const Real kPowerW("power_w", "The mean power, where it can be read", {.unit = "W"});
inline const Text kPowerScope("power_scope", "What that power covers");
inline const Real kJoulesPerToken("joules_per_token", "The energy of a token",
                                  {.unit = "J", .heading = "J/token", .title = "Energy (J/token)"});
inline const Integer kResultId("result_id", "Joins the other tables");
inline const Integer kCachedTokens("cached_tokens", "Those in the KV cache before a prefill",
                                   {.of = kCase, .heading = "cached", .since = 5});
inline const Integer kWarps("warps", "Of a matmul case", {.of = kCase, .since = 6});
inline const Real kCycles("cycles", "The CPU's counter, in a profiled sweep", {.since = 6});
inline const Real kInstructions("instructions", "The same for instructions", {.since = 6});
inline const Real kCacheMisses("cache_misses", "The same for misses in the last level",
                               {.since = 6});
inline const Text kKvType("kv_type", "That of the KV cache", {.of = kCase, .since = 7});
inline const Real kPerplexity("perplexity", "On a fixed text, with quality: true", {.since = 7});
inline const Text kPublishedModel("published_model",
                                  "The published model that an imported row is of", {.since = 7});
inline const Text kTags("tags", "The sweep's tags, as a JSON object",
                        {.of = kSweep, .tells_repeats_apart = true, .since = 7});
inline const Integer kEachClass("each_class", "1 if identical devices shared the sweep's cases",
                                {.of = kSweep, .since = 7});
inline const Text kTurnGroup("turn_group", "The same for results that took turns", {.since = 7});
inline const Real kCeilingShare("ceiling_share",
                                "How much of its ceilings the device gave meanwhile", {.since = 7});
inline const Text kEngine("engine", "ridgeline, or another's name", {.of = kCase, .since = 7});
inline const Text kEngineDeclaration("engine_declaration",
                                     "That one's entry in its engines file, as JSON",
                                     {.of = kPlace, .since = 7});
inline const Real kRequestRate("request_rate", "Of random arrivals, in serving",
                               {.of = kCase, .unit = "1/s", .heading = "rate", .since = 7});
inline const Real kRequestsPerSec("requests_per_sec", "The requests that succeeded",
                                  {.unit = "1/s", .since = 7});
inline const Integer kFailedRequests("failed_requests", "Those that did not", {.since = 7});
inline const Real kTtftS("ttft_s", "The median time to the first token",
                         {.unit = "s", .heading = "TTFT", .title = "TTFT (s)", .since = 7});
inline const Real kTtftP99S("ttft_p99_s", "Its 99th percentile",
                            {.unit = "s", .heading = "TTFT p99", .since = 7});
inline const Real kTpotS("tpot_s", "The median time per output token",
                         {.unit = "s", .heading = "TPOT", .title = "TPOT (s)", .since = 7});
inline const Real kTpotP99S("tpot_p99_s", "Its 99th percentile",
                            {.unit = "s", .heading = "TPOT p99", .since = 7});
inline const Real kItlP99S("itl_p99_s", "That of the gaps between chunks",
                           {.unit = "s", .heading = "ITL p99", .since = 7});
inline const Real kPercentileNeedsS("percentile_needs_s",
                                    "The timeout that a percentile would need",
                                    {.unit = "s", .since = 7});
inline const Text kCountersError("counters_error", "Why a profiled case lacks its GPU's counters",
                                 {.since = 7});
inline const Text kDraft("draft", "The model that proposed tokens", {.of = kCase, .since = 7});
inline const Integer kDraftTokens("draft_tokens", "How many it proposed at a time",
                                  {.of = kCase, .since = 7});
inline const Real kAcceptance("acceptance", "The share of those that were kept", {.since = 7});
inline const Text kSparsity("sparsity", "The share of zeros, or 2:4", {.of = kCase, .since = 7});
inline const Integer kPowerLimitW("power_limit_w", "The limit that the case asked for",
                                  {.of = kCase, .unit = "W", .since = 7});
inline const Text kArithmetic("arithmetic", "On a GPU, that of the FLOP/s ceiling", {.since = 8});
inline const Integer kReplayed("replayed", "1 if a timed pass was launched as a CUDA graph",
                               {.since = 8});
inline const Integer kParameters("parameters", "All that the model stores", {.since = 8});
inline const Integer kActiveParameters("active_parameters", "Those that a token is multiplied by",
                                       {.since = 8});
inline const Text kCostBasis("cost_basis", "architecture, header or estimate", {.since = 8});
inline const Text kCeilingBasis("ceiling_basis", "measured, like-device or datasheet",
                                {.since = 8});
inline const Real kGpuShare("gpu_share", "The share of a step's weight bytes that lie on GPUs",
                            {.since = 8});
inline const Text kCostNote("cost_note", "Why it has no cost or no roof", {.since = 8});
inline const Integer kTurns("turns", "The requests in each user's conversation",
                            {.of = kCase, .since = 8});
inline const Text kPrompts("prompts", "The name and digest of a file of prompts",
                           {.of = kCase, .since = 8});
inline const Real kCacheHitFraction("cache_hit_fraction",
                                    "The share of prompt tokens that a server did not compute",
                                    {.heading = "cache hit", .since = 8});
inline const Integer kFlashAttn("flash_attn",
                                "1 if llama.cpp used flash attention, and 0 if it did not",
                                {.since = 8});
inline const Text kSettings("settings", "The engine's settings, as a JSON object",
                            {.of = kCase, .since = 8});

}  // namespace ridgeline::col
