#pragma once

#include <memory>
#include <string>

#include "model/tensor_source.h"

namespace ridgeline {

// Zeroes the weights of least magnitude as they are read: that share of each output's, or two of
// each four. With an empty `sparsity`, none. Throws Error.
std::unique_ptr<TensorSource> Pruned(std::unique_ptr<TensorSource> weights,
                                     const std::string& sparsity);

}  // namespace ridgeline
