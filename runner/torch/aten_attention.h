#pragma once

#include "runner/torch/operators.h"

// Operators::Rotate and Operators::Attend in stock ATen operators.
namespace ridgeline {

// [positions, 2, 1, head_width]: what a head is multiplied by, and what its swapped halves are.
at::Tensor AtenAngles(const at::Tensor& table, const at::TensorOptions& options);

at::Tensor AtenRotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                      const Norm& of_queries, const Norm& of_keys);

// Added to the scores of the queries at `index` over all of the cache: 0, or enough to hide a key.
at::Tensor AttentionMask(const at::Tensor& index, const LayerCache& cache,
                         const Architecture& shape, int64_t window);

// The cache of a batch whose steps are replayed.
struct KeyLayout {
  int64_t capacity = 0;  // At least the positions asked for.
  int64_t parts = 1;
};

// ATen's fused kernel runs one block of threads for each KV head and sequence. Parts of the keys
// count as further heads, so that two blocks come to each multiprocessor.
KeyLayout LayOutKeys(const Architecture& shape, int64_t batch, int64_t positions,
                     int64_t multiprocessors);

// With the scores as a tensor of their own, or in ATen's fused kernel.
at::Tensor AttendInSteps(const at::Tensor& qkv, const Architecture& shape,
                         const Positions& positions, const LayerCache& cache);
at::Tensor AttendFused(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                       const LayerCache& cache);

}  // namespace ridgeline
