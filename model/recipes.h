#pragma once

#include <functional>

#include "model/costs.h"
#include "model/formats/encodings.h"
#include "model/tensors.h"

namespace ridgeline {

// The encoding of each of a model's tensors, as llama-quantize chooses with no importance matrix.
enum class Recipe { kQ8_0, kQ4_0, kQ4KM };

Encoding EncodingIn(Recipe recipe, const Architecture& model, const TensorId& id);

// Of the matrices of each operator, and of the token embedding, in the mean over the layers.
WeightSizes MeanBytesPerWeight(const Architecture& model,
                               const std::function<Encoding(const TensorId&)>& encoding_of);

}  // namespace ridgeline
