#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/tensor_source.h"

namespace ridgeline {

// One layer's weights, in an engine's own types.
template <typename Norm, typename Linear>
struct BlockWeights {
  Norm before_attention;
  Linear qkv;
  Linear attention_output;
  Norm before_mlp;
  Linear mlp_up;
  Linear mlp_down;
};

// `norm` and `linear` each load one part, given its tensors' name without ".weight" or ".bias".
template <typename LoadNorm, typename LoadLinear>
auto LoadBlocks(const Architecture& shape, const LoadNorm& norm, const LoadLinear& linear) {
  std::vector<BlockWeights<decltype(norm("")), decltype(linear(""))>> blocks;
  for (int64_t layer = 0; layer < shape.layers; ++layer) {
    const std::string prefix = LayerPrefix(layer);
    blocks.push_back({.before_attention = norm(prefix + "ln_1"),
                      .qkv = linear(prefix + "attn.c_attn"),
                      .attention_output = linear(prefix + "attn.c_proj"),
                      .before_mlp = norm(prefix + "ln_2"),
                      .mlp_up = linear(prefix + "mlp.c_fc"),
                      .mlp_down = linear(prefix + "mlp.c_proj")});
  }
  return blocks;
}

}  // namespace ridgeline
