#include <algorithm>

#include "model/families/decoder.h"

namespace ridgeline {
namespace {

void ReadQwen3Moe(ConfigFile& config, Architecture& model) {
  ReadDecoder(config, {24, 2048, 6144, 32, 4, 0, 151936, 32768}, model);
  ReadAttentionBias(config, model);
  ReadWindow(config, 0, model);
  const char* const experts = config.Has("num_experts") ? "num_experts" : "num_local_experts";
  model.experts = config.Count(experts, 128, kLargestShape.experts, 0);
  model.active_experts = config.Count("num_experts_per_tok", 8, kLargestShape.experts);
  model.expert_width = config.Count("moe_intermediate_size", 768, kLargestShape.mlp_width);
  model.renormalizes = config.Flag("norm_topk_prob", false);
  const std::vector<int64_t> dense = config.Counts("mlp_only_layers");
  const int64_t step = config.Count("decoder_sparse_step", 1, kLargestShape.layers);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if (std::ranges::count(dense, layer) > 0 || (layer + 1) % step != 0)
      model.dense_layers.push_back(layer);
  }
}

std::vector<Placement> PlaceInQwen3Moe(const Architecture& model, const TensorId& id) {
  std::vector<Placement> places = PlaceInDecoder(model, id);
  if (id.expert != kNoExpert)
    places.push_back(PlaceInStack(model, id, "mlp.experts.gate_up_proj", "mlp.experts.down_proj"));
  return places;
}

}  // namespace

Family Qwen3MoeFamily() {
  Architecture traits = DecoderTraits("qwen3_moe");
  traits.norms_heads = true;
  traits.experts = 128;
  traits.active_experts = 8;
  traits.expert_width = 768;
  traits.renormalizes = true;
  Architecture large = WithSizes(traits, {48, 2048, 6144, 32, 4, 128, 151936, 40960});
  large.rope_theta = 1e6;
  return {"qwen3_moe",
          traits,
          ReadQwen3Moe,
          PlaceInQwen3Moe,
          {{"qwen3-30b-a3b", "Qwen/Qwen3-30B-A3B", large}},
          {.architecture = "qwen3moe"}};
}

}  // namespace ridgeline
