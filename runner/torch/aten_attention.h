#pragma once

#include "runner/torch/operators.h"

// Operators::Rotate and Operators::Attend in stock ATen operators.
namespace ridgeline {

// [positions, 2, 1, head_width]: what a head is multiplied by, and what its swapped halves are.
at::Tensor AtenAngles(const at::Tensor& table, const at::TensorOptions& options);

at::Tensor AtenRotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                      const Norm& of_queries, const Norm& of_keys);

// What is added to the scores of the queries at `index` over all of the cache: 0 or minus infinity.
at::Tensor AttentionMask(const at::Tensor& index, const LayerCache& cache,
                         const Architecture& shape, int64_t window);

// With the scores as a tensor of their own, or in ATen's fused kernel.
at::Tensor AttendInSteps(const at::Tensor& qkv, const Architecture& shape,
                         const Positions& positions, const LayerCache& cache);
at::Tensor AttendFused(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                       const LayerCache& cache);

}  // namespace ridgeline
