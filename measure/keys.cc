#include "measure/keys.h"

#include <algorithm>
#include <cctype>

#include "measure/formats.h"
#include "measure/matmul.h"

namespace ridgeline {
namespace {

using enum Key::Part;
using enum Key::Workloads;

bool IsServed(Phase phase) { return TraitsOf(phase).needs_server; }

Columns ColumnsOfModels(Key::Part part) {
  Columns columns;
  for (const Key& key : Keys()) {
    if (key.part == part && key.workloads != kMatmul && key.column != col::kWorkload)
      columns.emplace_back(key.column);
  }
  return columns;
}

}  // namespace

std::span<const Key> Keys() {
  // clang-format off
  static const Key keys[] = {
    {.column = col::kWorkload, .part = kSetup, .follows = col::kModel, .workloads = kAll},
    {.column = col::kModel, .part = kSetup, .sweep_key = "models"},
    {.column = col::kModelDigest, .part = kSetup, .follows = col::kModel},
    {.column = col::kWeights, .part = kSetup, .sweep_key = "weights", .follows = col::kModel,
     .words = kWeightsNames, .fallback = "pretrained"},
    {.column = col::kPrecision, .part = kSetup, .sweep_key = "precisions", .words = kPrecisionNames,
     .fallback = "fp32", .workloads = kAll},
    {.column = col::kQuantization, .part = kSetup, .follows = col::kPrecision},
    {.column = col::kKvType, .part = kSetup, .sweep_key = "kv_types",
     .words = std::span(kKvTypeNames).first(3), .is_optional = true},
    {.column = col::kKernels, .part = kSetup, .sweep_key = "kernels", .words = kKernelsNames,
     .fallback = "tuned", .workloads = kAll},
    {.column = col::kThreads, .part = kSetup, .sweep_key = "threads", .most = 4096, .takes_all = true,
     .fallback = "all", .workloads = kAll},

    {.column = col::kEngine, .part = kSetup, .sweep_key = "engines", .takes_names = true,
     .fallback = kOwnEngine},
    {.column = col::kSettings, .part = kSetup, .sweep_key = "settings", .follows = col::kEngine,
     .fallback = kNone},
    {.column = col::kDraft, .part = kSetup, .sweep_key = "drafts", .fallback = kNone},
    {.column = col::kDraftTokens, .part = kSetup, .sweep_key = "draft_tokens", .follows = col::kDraft,
     .most = kMostDraftTokens, .fallback = "4"},
    {.column = col::kSparsity, .part = kSetup, .sweep_key = "sparsities", .fallback = kNone},
    {.column = col::kPowerLimitW, .part = kSetup, .sweep_key = "power_limits_w", .most = 10'000,
     .fallback = kNone},
    {.column = col::kPrompts, .part = kSetup, .sweep_key = "prompts", .follows = col::kPhase,
     .fallback = kNone, .applies = IsServed},
    {.column = col::kPhase, .sweep_key = "phases", .words = kPhaseNames, .fallback = "forward"},
    {.column = col::kNewTokens, .sweep_key = "new_tokens", .follows = col::kPhase,
     .most = kLargestShape.context, .fallback = "32", .count = &Work::new_tokens,
     .adds_positions = true, .applies = [](Phase phase) { return TraitsOf(phase).makes_tokens; }},
    {.column = col::kCachedTokens, .sweep_key = "cached_tokens", .least = 0,
     .most = kLargestShape.context, .fallback = "0", .count = &Work::cached_tokens,
     .adds_positions = true, .applies = [](Phase phase) { return phase == Phase::kPrefill || IsServed(phase); }},
    {.column = col::kSequenceLength, .sweep_key = "sequence_lengths",
     .most = kLargestShape.context, .count = &Work::sequence_length},
    {.column = col::kBatchSize, .sweep_key = "batch_sizes", .most = 65'536,
     .count = &Work::batch_size},
    {.column = col::kRequestRate, .sweep_key = "request_rates", .follows = col::kPhase, .most = 100'000,
     .is_optional = true, .rate = &Work::request_rate,
     .applies = IsServed},
    {.column = col::kTurns, .sweep_key = "turns", .follows = col::kPhase, .most = 1000,
     .fallback = kNone, .count = &Work::turns, .applies = IsServed},
    {.column = col::kWarps, .sweep_key = "warps", .most = kMostWarps, .takes_all = true,
     .workloads = kMatmul},
  };
  // clang-format on
  return keys;
}

const Key* FindKey(std::string_view column) {
  const auto found = std::ranges::find(Keys(), column, &Key::column);
  return found != Keys().end() ? &*found : nullptr;
}

const std::vector<const Key*>& CountKeys() {
  static const std::vector<const Key*> keys = [] {
    std::vector<const Key*> counts;
    for (const Key& key : Keys()) {
      if (key.count != nullptr) counts.push_back(&key);
    }
    std::ranges::stable_partition(counts, [](const Key* key) { return key->fallback.empty(); });
    return counts;
  }();
  return keys;
}

bool IsPlainName(std::string_view name) {
  const auto is_plain = [](unsigned char c) { return c < 128 && std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= 40 && is_plain(name.front()) &&
         std::ranges::all_of(
             name, [&](char c) { return is_plain(c) || c == '.' || c == '-' || c == '_'; });
}

double RequestSeconds(std::string_view column, double latency_s, double ttft_s, int64_t tokens) {
  if (column.starts_with("tpot")) return (latency_s - ttft_s) / std::max<int64_t>(tokens - 1, 1);
  return column.starts_with("ttft") ? ttft_s : latency_s;
}

Columns CaseColumns() { return Union(SetupColumns(), WorkColumns()); }
Columns SetupColumns() { return ColumnsOfModels(kSetup); }
Columns WorkColumns() { return ColumnsOfModels(kWork); }

Columns Without(Columns columns, const Columns& dropped) {
  std::erase_if(columns, [&](const std::string& column) {
    const Key* const key = FindKey(column);
    return std::ranges::count(dropped, column) > 0 ||
           (key != nullptr && !key->follows.empty() &&
            std::ranges::count(dropped, key->follows) > 0);
  });
  return columns;
}

Columns Union(Columns first, const Columns& rest) {
  for (const std::string& column : rest) {
    if (std::ranges::count(first, column) == 0) first.push_back(column);
  }
  return first;
}

}  // namespace ridgeline
