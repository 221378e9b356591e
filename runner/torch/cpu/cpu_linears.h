#pragma once

#include "runner/cpu/kernels.h"
#include "runner/torch/operators.h"

// Between the graph's matrices and cpu::Multiply's.
namespace ridgeline::cpu {

// Puts gates and values, which are the two halves of the first dimension, in Multiply's order.
at::Tensor InStretches(const at::Tensor& outputs);

// These leave out the bias and the epilogue. `weight` is HostLinear's, already in that order.
Linear InPanels(const at::Tensor& weight, Packing packing);
// Keeps each run's encoding. Throws Error if a gate's is not that of its values.
Linear InPanels(const HostLinear& host);

// That of `x` with a matrix in panels, or with the `part` of it whose outputs start at `first`.
Product ProductOf(const at::Tensor& x, const Linear& linear, const at::Tensor& into,
                  const Linear& part, int64_t first);

Number NumberOf(at::ScalarType type);

}  // namespace ridgeline::cpu
