#pragma once

#include <optional>
#include <vector>

#include "model/headers/inventory.h"

// How llama.cpp may share a model between a GPU and the CPU.
namespace ridgeline {

struct Split {
  std::optional<int64_t> gpu_layers;  // The last so many, with the head as one. Else all.
  int64_t cpu_experts = 0;            // The first so many layers keep theirs on the CPU.

  bool operator==(const Split&) const = default;
};

struct CacheSize {
  int64_t positions = 0;
  double bytes_per_number = 2;
  int64_t sequences = 1;
};

// Its weights, KV cache and state.
double GpuBytesOf(const Inventory& inventory, const Split& split, const CacheSize& cache);

// The whole model if it fits. Otherwise the most layers that do, the fewest experts that must go,
// and a safer one of each. The first is what a user would choose.
std::vector<Split> SplitsThatFit(const Inventory& inventory, const CacheSize& cache, double bytes);

}  // namespace ridgeline
