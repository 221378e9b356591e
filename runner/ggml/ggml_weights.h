#pragma once

#include <vector>

#include "model/block.h"
#include "model/tensor_source.h"
#include "runner/ggml/vulkan_device.h"

namespace ridgeline {

// One matrix, cut into as many tensors as the device's limit requires.
using Pieces = std::vector<ggml_tensor*>;

// A model's weights on a Vulkan device. Vectors are F32.
class GgmlWeights {
 public:
  struct Norm {
    ggml_tensor* scale = nullptr;
    ggml_tensor* shift = nullptr;  // Null for an RMS norm.
  };
  struct Linear {
    Pieces matrix;  // [in, some outputs]
    ggml_tensor* bias = nullptr;
  };
  struct Experts {
    Pieces up;  // Both [in, some outputs, experts].
    Pieces down;
  };
  using Block = BlockWeights<Norm, Linear, Experts>;

  GgmlWeights(const VulkanDevice& device, const TensorSource& weights, const Formats& formats);

  int64_t bytes() const { return store_.bytes(); }

  Architecture shape;
  ggml_type cache_type;
  // [some features, entries]: cut this way, every piece has every token.
  Pieces token_embedding;
  Pieces position_embedding;  // Empty for rotary positions.
  std::vector<Block> blocks;
  Norm before_head{};
  Pieces head;  // [width, some tokens]

 private:
  TensorStore store_;
};

}  // namespace ridgeline
