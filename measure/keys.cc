#include "measure/keys.h"

#include <algorithm>
#include <cctype>

#include "measure/formats.h"
#include "measure/matmul.h"

namespace ridgeline {
namespace {

using enum Key::Part;
using enum Key::Workloads;

// clang-format off
constexpr Key kKeys[] = {
    {.column = "workload", .part = kSetup, .follows = "model", .workloads = kAll},
    {.column = "model", .part = kSetup, .sweep_key = "models"},
    {.column = "model_digest", .part = kSetup, .follows = "model"},
    {.column = "weights", .part = kSetup, .sweep_key = "weights", .follows = "model",
     .words = kWeightsNames, .fallback = "pretrained"},
    {.column = "precision", .part = kSetup, .sweep_key = "precisions", .words = kPrecisionNames,
     .fallback = "fp32", .workloads = kAll},
    {.column = "quantization", .part = kSetup, .follows = "precision"},
    {.column = "kv_type", .part = kSetup, .sweep_key = "kv_types",
     .words = std::span(kKvTypeNames).first(3), .is_optional = true},
    {.column = "kernels", .part = kSetup, .sweep_key = "kernels", .words = kKernelsNames,
     .fallback = "tuned", .workloads = kAll},
    {.column = "threads", .part = kSetup, .sweep_key = "threads", .most = 4096, .takes_all = true,
     .fallback = "all", .workloads = kAll},

    {.column = "engine", .part = kSetup, .sweep_key = "engines", .takes_names = true,
     .fallback = kOwnEngine},
    {.column = "draft", .part = kSetup, .sweep_key = "drafts", .fallback = kNone},
    {.column = "draft_tokens", .part = kSetup, .sweep_key = "draft_tokens", .follows = "draft",
     .most = kMostDraftTokens, .fallback = "4"},
    {.column = "sparsity", .part = kSetup, .sweep_key = "sparsities", .fallback = kNone},
    {.column = "power_limit_w", .part = kSetup, .sweep_key = "power_limits_w", .most = 10'000,
     .fallback = kNone},
    {.column = "phase", .sweep_key = "phases", .words = kPhaseNames, .fallback = "forward"},
    {.column = "new_tokens", .sweep_key = "new_tokens", .heading = "new", .follows = "phase",
     .most = kLargestShape.context, .fallback = "32", .count = &Work::new_tokens,
     .adds_positions = true, .applies = [](Phase phase) { return TraitsOf(phase).makes_tokens; }},
    {.column = "cached_tokens", .sweep_key = "cached_tokens", .heading = "cached", .least = 0,
     .most = kLargestShape.context, .fallback = "0", .count = &Work::cached_tokens,
     .adds_positions = true, .applies = [](Phase phase) { return phase == Phase::kPrefill; }},
    {.column = "sequence_length", .sweep_key = "sequence_lengths", .heading = "seq",
     .most = kLargestShape.context, .count = &Work::sequence_length},
    {.column = "batch_size", .sweep_key = "batch_sizes", .heading = "batch", .most = 65'536,
     .count = &Work::batch_size},
    {.column = "request_rate", .sweep_key = "request_rates", .follows = "phase", .most = 100'000,
     .is_optional = true, .rate = &Work::request_rate,
     .applies = [](Phase phase) { return TraitsOf(phase).needs_server; }},
    {.column = "warps", .sweep_key = "warps", .most = kMostWarps, .takes_all = true,
     .workloads = kMatmul},
};
// clang-format on

Columns ColumnsOfModels(Key::Part part) {
  Columns columns;
  for (const Key& key : kKeys) {
    if (key.part == part && key.workloads != kMatmul && key.column != "workload")
      columns.emplace_back(key.column);
  }
  return columns;
}

}  // namespace

std::span<const Key> Keys() { return kKeys; }

const Key* FindKey(std::string_view column) {
  const auto* const found = std::ranges::find(kKeys, column, &Key::column);
  return found != std::end(kKeys) ? found : nullptr;
}

const std::vector<const Key*>& CountKeys() {
  static const std::vector<const Key*> keys = [] {
    std::vector<const Key*> counts;
    for (const Key& key : kKeys) {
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
