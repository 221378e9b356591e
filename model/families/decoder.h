#pragma once

#include "model/families/family.h"

// What Llama and the families that descend from it have in common.
namespace ridgeline {

// RMS norms, rotary positions, a gated MLP, and no biases.
Architecture DecoderTraits(std::string_view family);

// As a config gives them. A `kv_heads` of 0 means all, and a `head_width` of 0 width over heads.
struct DecoderSizes {
  int64_t layers = 32;
  int64_t width = 4096;
  int64_t mlp_width = 11008;
  int64_t heads = 32;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t vocab = 32000;
  int64_t context = 2048;
};

Architecture WithSizes(Architecture traits, const DecoderSizes& sizes);

// Reads the sizes, the norms, the positions and whether the head is tied.
void ReadDecoder(ConfigFile& config, const DecoderSizes& defaults, Architecture& model);

void ReadAttentionBias(const ConfigFile& config, Architecture& model);

// Qwen's keys for a sliding window. Without `layer_types`, it covers all from `first_layer` on.
void ReadWindow(ConfigFile& config, int64_t first_layer, Architecture& model);

// Every tensor on its own, experts too.
std::vector<Placement> PlaceInDecoder(const Architecture& model, const TensorId& id);

// For an expert's matrix, where each layer stacks all of them in two tensors of these names.
Placement PlaceInStack(const Architecture& model, const TensorId& id, std::string_view gate_and_up,
                       std::string_view down);

}  // namespace ridgeline
