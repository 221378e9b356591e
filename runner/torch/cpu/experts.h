#pragma once

#include <vector>

#include "runner/torch/operators.h"

namespace ridgeline::cpu {

// One layer's choice of experts. A visit is one row's to one expert, and an expert's visits take
// neighbouring places, so that it multiplies them all at once.
struct Dispatch {
  // Chooses, and writes that to `mixture.chosen`.
  void Route(const Mixture& mixture, const Architecture& shape);

  // Copies each visit's row of `x` to its place.
  void Gather(const at::Tensor& x, const at::Tensor& into) const;

  std::vector<int64_t> starts;  // Of each expert's places, and then the end of the last's.
  std::vector<int64_t> places;  // [rows, active_experts]
  std::vector<float> shares;    // The same, times the scale of the residual.
};

}  // namespace ridgeline::cpu
