#include "storage/columns.h"

#include <unordered_map>

namespace ridgeline::storage {
namespace {

using Of = Column::Of;

constexpr Column Text(std::string_view name, Of of = Of::kResult) { return {name, false, of}; }
constexpr Column Number(std::string_view name, Of of = Of::kResult) { return {name, true, of}; }

// clang-format off
constexpr Column kColumns[] = {
    Number("sweep_id"), Text("sweep_name", Of::kSweep), Text("source", Of::kSweep),
    Text("measured_at"), Text("ridgeline_version", Of::kPlace), Text("agent", Of::kPlace),
    Text("labels", Of::kPlace), Text("hardware_id", Of::kPlace), Text("device_id", Of::kPlace),
    Text("device_name", Of::kPlace), Text("device_kind", Of::kPlace), Text("vendor", Of::kPlace),
    Text("backend", Of::kPlace), Text("driver", Of::kPlace), Text("engine_version", Of::kPlace),
    Text("workload", Of::kCase), Text("model", Of::kCase), Text("model_digest", Of::kCase),
    Text("weights", Of::kCase), Text("phase", Of::kCase), Text("precision", Of::kCase),
    Text("quantization", Of::kCase), Text("kernels", Of::kCase), Number("threads", Of::kCase),
    Number("sequence_length", Of::kCase), Number("batch_size", Of::kCase),
    Number("new_tokens", Of::kCase), Text("status"), Text("error"), Text("flags"),
    Number("logit_error"), Number("samples"), Number("latency_s"), Number("latency_mean_s"),
    Number("latency_p90_s"), Number("latency_p99_s"), Number("latency_low_s"),
    Number("latency_high_s"), Number("tokens_per_sec"), Number("flops"), Number("bytes"),
    Number("intensity"), Number("gflops_per_sec"), Number("gbytes_per_sec"),
    Number("peak_gflops_per_sec"), Number("peak_gbytes_per_sec"), Text("roof"),
    Number("roof_fraction"), Text("bound"), Number("peak_memory_bytes"), Number("utilization"),
    Number("power_w"), Text("power_scope"), Number("joules_per_token"), Number("result_id"),
    Number("cached_tokens", Of::kCase), Number("warps", Of::kCase), Number("cycles"),
    Number("instructions"), Number("cache_misses"), Text("kv_type", Of::kCase),
    Number("perplexity"), Text("published_model"), Text("tags", Of::kSweep),
    Number("each_class", Of::kSweep), Text("turn_group"), Number("ceiling_share"),
    Text("engine", Of::kCase), Text("engine_declaration", Of::kPlace),
    Number("request_rate", Of::kCase), Number("requests_per_sec"), Number("failed_requests"),
    Number("ttft_s"), Number("ttft_p99_s"), Number("tpot_s"), Number("tpot_p99_s"),
    Number("itl_p99_s"), Number("percentile_needs_s"),
    Text("counters_error"),
    Text("draft", Of::kCase), Number("draft_tokens", Of::kCase), Number("acceptance"),
    Text("sparsity", Of::kCase), Number("power_limit_w", Of::kCase),
    Text("arithmetic"), Number("replayed")};
// clang-format on

}  // namespace

std::span<const Column> ResultColumns() { return kColumns; }

std::vector<std::string> ColumnNames() {
  std::vector<std::string> names;
  for (const Column& column : kColumns) names.emplace_back(column.name);
  return names;
}

std::vector<std::string> ColumnNames(Of of) {
  std::vector<std::string> names = ColumnNames();
  std::erase_if(names, [&](const std::string& name) { return FindColumn(name)->of != of; });
  return names;
}

const Column* FindColumn(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Column*> all;
    for (const Column& column : kColumns) all[column.name] = &column;
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

size_t IndexOfColumn(std::string_view name) { return FindColumn(name) - kColumns; }

}  // namespace ridgeline::storage
