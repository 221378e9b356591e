#pragma once

#include <string_view>

#include "runner/torch/operators.h"

namespace ridgeline {

// Keeps pruned matrices as compressed rows with 32-bit indices, for MKL's or cuSPARSE's products.
// On a GPU, 2:4 goes to cuSPARSELt and the sparse tensor cores. Throws Error if this libtorch has
// no such product for the type.
Packer SparsePacker(std::string_view sparsity, const at::TensorOptions& options);

}  // namespace ridgeline
