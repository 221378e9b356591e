#pragma once

#include <string>
#include <vector>

#include "model/block.h"
#include "model/tensor_source.h"
#include "runner/ggml/vulkan_device.h"

namespace ridgeline {

// One matrix, cut into as many tensors as the device's limit requires.
using Pieces = std::vector<ggml_tensor*>;

// GPT-2's weights on a Vulkan device. Matrices have the `matrix_type`, and vectors are F32.
class GgmlWeights {
 public:
  struct Norm {
    ggml_tensor* scale;
    ggml_tensor* shift;
  };

  struct Linear {
    Pieces matrix;  // [in, some outputs]
    ggml_tensor* bias;
  };

  using Block = BlockWeights<Norm, Linear>;

  GgmlWeights(const VulkanDevice& device, const Weights& weights, ggml_type matrix_type);

  int64_t bytes() const { return store_.bytes(); }

  Config config;
  ggml_type type;  // Of the embeddings and the KV cache.
  // [some features, entries]: cut this way, every piece has every token.
  Pieces token_embedding;
  Pieces position_embedding;
  std::vector<Block> blocks;
  Norm before_head{};
  Pieces head;  // [width, some tokens]

 private:
  TensorStore store_;
};

}  // namespace ridgeline
