#include <map>

#include "model/error.h"
#include "model/families/family.h"

namespace ridgeline {
namespace {

void ReadGpt2(ConfigFile& config, Architecture& model) {
  model.layers = config.Count("n_layer", 12, kLargestShape.layers);
  model.width = config.Count("n_embd", 768, kLargestShape.width);
  model.heads = config.Count("n_head", 12, kLargestShape.heads);
  if (model.width % model.heads != 0)
    config.Refuse("n_head", Concat("n_embd (", model.width, ") must be a multiple of it"));
  model.head_width = model.width / model.heads;
  model.mlp_width = config.Count("n_inner", 4 * model.width, kLargestShape.mlp_width);
  model.vocab = config.Count("vocab_size", 50257, kLargestShape.vocab);
  model.context = config.Count("n_positions", 1024, kLargestShape.context);
  model.norm_epsilon = config.Positive("layer_norm_epsilon", model.norm_epsilon);
  model.tied_head = config.Flag("tie_word_embeddings", true);
  config.Implements("activation_function",
                    {R"("gelu_new")", R"("gelu_pytorch_tanh")", R"("gelu_fast")"});
  config.Implements("scale_attn_weights", {"true"});
  config.Implements("scale_attn_by_inverse_layer_idx", {"false"});
  config.Implements("add_cross_attention", {"false"});
}

// A layer's matrices are [in, out], and its queries, keys and values share one.
std::vector<Placement> PlaceInGpt2(const Architecture& model, const TensorId& id) {
  using enum Part;
  static const std::map<Part, std::string> names = {
      {kTokenEmbedding, "wte"}, {kPositionEmbedding, "wpe"}, {kFinalNorm, "ln_f"},
      {kHead, "lm_head"},       {kAttentionNorm, "ln_1"},    {kQuery, "attn.c_attn"},
      {kKey, "attn.c_attn"},    {kValue, "attn.c_attn"},     {kAttentionOutput, "attn.c_proj"},
      {kMlpNorm, "ln_2"},       {kUp, "mlp.c_fc"},           {kDown, "mlp.c_proj"}};
  const bool in_layer = id.part >= kAttentionNorm;
  const bool shared = id.part >= kQuery && id.part <= kValue;
  const TensorSize size = SizeOf(model, id);
  Placement place{
      .name = Concat(in_layer ? Concat("h.", id.layer, ".") : "", names.at(id.part),
                     id.is_bias ? ".bias" : ".weight"),
      .dims = {shared ? 3 * size.rows : size.rows},
      .first_row = shared ? (static_cast<int>(id.part) - static_cast<int>(kQuery)) * size.rows : 0,
      .transposed = in_layer && size.is_matrix};
  if (size.is_matrix)
    place.dims.insert(in_layer ? place.dims.begin() : place.dims.end(), size.columns);
  return {place};
}

Architecture Gpt2Of(int64_t layers, int64_t width) {
  return {layers, width, width / 64, 64, 4 * width, 50257, 1024};
}

}  // namespace

Family Gpt2Family() {
  return {kGpt2Family,
          {},
          ReadGpt2,
          PlaceInGpt2,
          {{"gpt2-small", "openai-community/gpt2", Gpt2Of(12, 768)},
           {"gpt2-medium", "openai-community/gpt2-medium", Gpt2Of(24, 1024)},
           {"gpt2-large", "openai-community/gpt2-large", Gpt2Of(36, 1280)},
           {"gpt2-xl", "openai-community/gpt2-xl", Gpt2Of(48, 1600)},
           {"distilgpt2", "distilbert/distilgpt2", Gpt2Of(6, 768)}}};
}

}  // namespace ridgeline
