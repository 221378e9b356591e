#include "model/error.h"
#include "model/families/decoder.h"

namespace ridgeline {
namespace {

void ReadGraniteMoe(ConfigFile& config, Architecture& model) {
  ReadDecoder(config, {}, model);
  ReadAttentionBias(config, model);
  model.experts = config.Count("num_local_experts", 8, kLargestShape.experts);
  model.active_experts = config.Count("num_experts_per_tok", 2, kLargestShape.experts);
  model.expert_width = model.mlp_width;
  model.embedding_scale = config.Positive("embedding_multiplier", 1);
  model.attention_scale = config.Positive("attention_multiplier", 1);
  model.residual_scale = config.Positive("residual_multiplier", 1);
  model.logit_scale = 1 / config.Positive("logits_scaling", 1);
  config.Lacks("sliding_window");
}

// The second names are those of Transformers 5's own modules.
std::vector<Placement> PlaceInGraniteMoe(const Architecture& model, const TensorId& id) {
  if (id.expert != kNoExpert) {
    return {PlaceInStack(model, id, "block_sparse_moe.input_linear.weight",
                         "block_sparse_moe.output_linear.weight"),
            PlaceInStack(model, id, "block_sparse_moe.experts.gate_up_proj",
                         "block_sparse_moe.experts.down_proj")};
  }
  if (id.part != Part::kRouter) return PlaceInDecoder(model, id);
  const std::string router = Concat("layers.", id.layer, ".block_sparse_moe.router.");
  return {{router + "layer.weight", {model.experts, model.width}},
          {router + "weight", {model.experts, model.width}}};
}

}  // namespace

Family GraniteMoeFamily() {
  Architecture traits = DecoderTraits("granitemoe");
  traits.experts = 8;
  traits.active_experts = 2;
  traits.renormalizes = true;
  return {"granitemoe",      traits, ReadGraniteMoe,
          PlaceInGraniteMoe, {},     {.rotates_neighbours = true}};
}

}  // namespace ridgeline
