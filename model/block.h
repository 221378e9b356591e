#pragma once

#include <optional>
#include <vector>

#include "model/tensors.h"

namespace ridgeline {

// Matrices that one product multiplies by, with the outputs of each after those of the last.
struct Projection {
  std::vector<TensorId> matrices;
  std::vector<TensorId> biases;  // Empty, or one for each.
  int64_t in = 0;
  int64_t out = 0;
};

inline Projection ProjectionOf(const Architecture& model, std::vector<TensorId> matrices) {
  Projection projection{std::move(matrices)};
  for (const TensorId& id : projection.matrices) {
    if (HasBias(model, id)) projection.biases.push_back(id.bias());
    projection.in = SizeOf(model, id).columns;
    projection.out += SizeOf(model, id).rows;
  }
  return projection;
}

// What comes before an MLP's activation, with any gate first.
inline Projection UpProjection(const Architecture& model, int64_t layer, int64_t expert) {
  std::vector<TensorId> matrices = {{Part::kUp, layer, expert}};
  if (model.activation == Activation::kGatedSilu)
    matrices.insert(matrices.begin(), TensorId{Part::kGate, layer, expert});
  return ProjectionOf(model, std::move(matrices));
}

inline Projection DownProjection(const Architecture& model, int64_t layer, int64_t expert) {
  return ProjectionOf(model, {{Part::kDown, layer, expert}});
}

// One layer's weights, in an engine's own types. What the layer lacks stays empty.
template <typename Norm, typename Linear, typename Experts>
struct BlockWeights {
  Norm before_attention;
  Linear qkv;
  Norm of_queries;
  Norm of_keys;
  Linear attention_output;
  Norm before_mlp;
  Linear mlp_up;
  Linear mlp_down;
  Linear router;
  std::optional<Experts> experts;
};

// `loader` has LoadNorm(TensorId), LoadLinear(Projection) and LoadExperts(layer).
template <typename Block, typename Loader>
std::vector<Block> LoadBlocks(const Architecture& model, Loader& loader) {
  using enum Part;
  std::vector<Block> blocks(model.layers);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    Block& block = blocks[layer];
    block.before_attention = loader.LoadNorm({kAttentionNorm, layer});
    block.qkv =
        loader.LoadLinear(ProjectionOf(model, {{kQuery, layer}, {kKey, layer}, {kValue, layer}}));
    if (model.norms_heads) {
      block.of_queries = loader.LoadNorm({kQueryNorm, layer});
      block.of_keys = loader.LoadNorm({kKeyNorm, layer});
    }
    block.attention_output = loader.LoadLinear(ProjectionOf(model, {{kAttentionOutput, layer}}));
    block.before_mlp = loader.LoadNorm({kMlpNorm, layer});
    if (model.HasExperts(layer)) {
      block.router = loader.LoadLinear(ProjectionOf(model, {{kRouter, layer}}));
      block.experts = loader.LoadExperts(layer);
    } else {
      block.mlp_up = loader.LoadLinear(UpProjection(model, layer, kNoExpert));
      block.mlp_down = loader.LoadLinear(DownProjection(model, layer, kNoExpert));
    }
  }
  return blocks;
}

}  // namespace ridgeline
