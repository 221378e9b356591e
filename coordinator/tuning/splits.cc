#include "coordinator/tuning/splits.h"

#include <algorithm>

namespace ridgeline {

double GpuBytesOf(const Inventory& inventory, const Split& split, const CacheSize& cache) {
  const int64_t first = split.gpu_layers ? inventory.layers + 1 - *split.gpu_layers : 0;
  double bytes = inventory.tied_head && first <= inventory.layers ? inventory.tied_head->bytes : 0;
  for (const ListedTensor& tensor : inventory.tensors) {
    const bool is_kept =
        tensor.layer < split.cpu_experts && tensor.name.find("_exps.") != std::string::npos;
    if (tensor.role != ListedTensor::Role::kTable && tensor.layer >= first && !is_kept)
      bytes += tensor.bytes;
  }
  Ledger mixers;
  for (const auto& [layer, stage] : inventory.mixers) {
    if (layer >= first) mixers.stages.push_back(stage);
  }
  return bytes + cache.sequences * (mixers.CachedNumbers(cache.positions) * cache.bytes_per_number +
                                    mixers.StateBytes());
}

std::vector<Split> SplitsThatFit(const Inventory& inventory, const CacheSize& cache, double bytes) {
  const auto fits = [&](const Split& split) {
    return GpuBytesOf(inventory, split, cache) <= bytes;
  };
  if (fits({})) return {Split()};
  const int64_t layers = inventory.layers;
  const int64_t margin = std::max<int64_t>(layers / 8, 1);
  std::vector<Split> splits;
  const auto add_most_layers = [&](int64_t cpu_experts) {
    int64_t count = layers;
    while (count > 0 && !fits({count, cpu_experts})) --count;
    if (count > 0) splits.push_back({count, cpu_experts});
    if (count > margin) splits.push_back({count - margin, cpu_experts});
  };
  add_most_layers(0);
  if (inventory.model.experts == 0) return splits;
  int64_t kept = 1;
  while (kept <= layers && !fits({.cpu_experts = kept})) ++kept;
  if (kept > layers) add_most_layers(layers);
  if (kept <= layers) splits.push_back({.cpu_experts = kept});
  if (kept < layers) splits.push_back({.cpu_experts = std::min(kept + margin, layers)});
  return splits;
}

}  // namespace ridgeline
