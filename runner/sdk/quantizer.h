#pragma once

#include <memory>

#include "measure/protocol.h"
#include "measure/work.h"
#include "model/tensor_source.h"

namespace ridgeline {

// The weights that a precision computes with. In one of GGUF's, they are quantized as they are
// read, unless their file holds that precision already. Reading then throws Error in a runner that
// was built without ggml.
std::unique_ptr<TensorSource> InPrecision(std::unique_ptr<TensorSource> weights,
                                          Precision precision);

// The block types of weights in one of GGUF's precisions, and their sizes.
protocol::Loaded FindBlocks(const TensorSource& weights);

}  // namespace ridgeline
