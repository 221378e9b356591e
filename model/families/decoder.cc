#include "model/families/decoder.h"

#include <map>

#include "model/error.h"

namespace ridgeline {
namespace {

void ReadRotary(ConfigFile& config, Architecture& model) {
  for (const char* key : {"rope_scaling", "rope_parameters"}) config.RequireObject(key);
  // Transformers 5 nests all of it in rope_parameters, but still lets the older key win.
  const std::string group = config.Has("rope_scaling") ? "rope_scaling/" : "rope_parameters/";
  model.rope_theta = config.Positive(group + "rope_theta", config.Positive("rope_theta", 10'000));
  const std::string type_key = group + (config.Has(group + "rope_type") ? "rope_type" : "type");
  config.Implements(type_key, {R"("default")", R"("linear")", R"("llama3")"});
  for (const std::string& prefix : {group, std::string()})
    config.Implements(prefix + "partial_rotary_factor", {"1"});
  for (const char* nested : {"full_attention", "sliding_attention", "mrope_section"})
    config.Lacks(group + nested);
  config.Implements("rope_interleaved", {"false"});

  const auto required = [&](const char* key) {
    if (!config.Has(group + key)) config.Refuse(group + key, "its rope_type needs a value there");
    return config.Positive(group + key, 1);
  };
  const std::string type = config.Word(type_key, "default");
  if (type == "linear" || type == "llama3") model.rope_factor = required("factor");
  if (type != "llama3") return;
  model.rope_low_turns = required("low_freq_factor");
  model.rope_high_turns = required("high_freq_factor");
  if (model.rope_high_turns <= model.rope_low_turns)
    config.Refuse(group + "high_freq_factor", "it must be above low_freq_factor");
  const std::string length = "original_max_position_embeddings";
  model.rope_original_context =
      config.Count(length, config.Count(group + length, model.context, kLargestShape.context),
                   kLargestShape.context);
}

}  // namespace

Architecture DecoderTraits(std::string_view family) {
  return {.family = std::string(family),
          .norm = NormKind::kRms,
          .norm_epsilon = 1e-6,
          .activation = Activation::kGatedSilu,
          .qkv_bias = false,
          .output_bias = false,
          .mlp_bias = false,
          .tied_head = false,
          .transposed_matrices = false,
          .rope_theta = 10'000};
}

Architecture WithSizes(Architecture traits, const DecoderSizes& sizes) {
  traits.layers = sizes.layers;
  traits.width = sizes.width;
  traits.mlp_width = sizes.mlp_width;
  traits.heads = sizes.heads;
  traits.heads_per_kv_head = sizes.kv_heads > 0 ? sizes.heads / sizes.kv_heads : 1;
  traits.head_width = sizes.head_width > 0 ? sizes.head_width : sizes.width / sizes.heads;
  traits.vocab = sizes.vocab;
  traits.context = sizes.context;
  return traits;
}

void ReadDecoder(ConfigFile& config, const DecoderSizes& defaults, Architecture& model) {
  const auto& most = kLargestShape;
  const char* const kv_heads = "num_key_value_heads";
  const DecoderSizes sizes{
      config.Count("num_hidden_layers", defaults.layers, most.layers),
      config.Count("hidden_size", defaults.width, most.width),
      config.Count("intermediate_size", defaults.mlp_width, most.mlp_width),
      config.Count("num_attention_heads", defaults.heads, most.heads),
      config.Count(kv_heads, config.IsNull(kv_heads) ? 0 : defaults.kv_heads, most.heads),
      config.Count("head_dim", defaults.head_width, most.head_width),
      config.Count("vocab_size", defaults.vocab, most.vocab),
      config.Count("max_position_embeddings", defaults.context, most.context)};
  if (sizes.kv_heads > 0 && sizes.heads % sizes.kv_heads != 0) {
    config.Refuse(kv_heads, Concat("num_attention_heads (", sizes.heads, ") must be a multiple of ",
                                   sizes.kv_heads));
  }
  model = WithSizes(model, sizes);
  model.norm_epsilon = config.Positive("rms_norm_eps", model.norm_epsilon);
  model.tied_head = config.Flag("tie_word_embeddings", false);
  ReadRotary(config, model);
  config.Implements("hidden_act", {R"("silu")", R"("swish")"});
  config.Implements("is_causal", {"true"});
  config.Lacks("attention_chunk_size");
  config.Lacks("dual_chunk_attention_config");
}

void ReadAttentionBias(const ConfigFile& config, Architecture& model) {
  model.qkv_bias = model.output_bias = config.Flag("attention_bias", false);
}

void ReadWindow(ConfigFile& config, int64_t first_layer, Architecture& model) {
  const std::vector<std::string> types = config.Words("layer_types");
  if (!types.empty() && std::ssize(types) != model.layers)
    config.Refuse("layer_types", "it must have a word for each layer");
  const bool used = config.Flag("use_sliding_window", false) && !config.IsNull("sliding_window");
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    config.Implements(Concat("layer_types/", layer),
                      {R"("full_attention")", R"("sliding_attention")"});
    const bool slides = types.empty() ? layer >= first_layer : types[layer] == "sliding_attention";
    if (used && slides) model.windowed_layers.push_back(layer);
  }
  if (!model.windowed_layers.empty()) model.window = config.Count("sliding_window", 4096, 1 << 30);
}

std::vector<Placement> PlaceInDecoder(const Architecture& model, const TensorId& id) {
  using enum Part;
  static const std::map<Part, std::string> names = {{kTokenEmbedding, "embed_tokens"},
                                                    {kFinalNorm, "norm"},
                                                    {kHead, "lm_head"},
                                                    {kAttentionNorm, "input_layernorm"},
                                                    {kQuery, "self_attn.q_proj"},
                                                    {kKey, "self_attn.k_proj"},
                                                    {kValue, "self_attn.v_proj"},
                                                    {kQueryNorm, "self_attn.q_norm"},
                                                    {kKeyNorm, "self_attn.k_norm"},
                                                    {kAttentionOutput, "self_attn.o_proj"},
                                                    {kMlpNorm, "post_attention_layernorm"},
                                                    {kRouter, "mlp.gate"},
                                                    {kGate, "gate_proj"},
                                                    {kUp, "up_proj"},
                                                    {kDown, "down_proj"}};
  const TensorSize size = SizeOf(model, id);
  Placement place{Concat(id.part >= kAttentionNorm ? Concat("layers.", id.layer, ".") : "",
                         id.part >= kGate ? "mlp." : "",
                         id.expert != kNoExpert ? Concat("experts.", id.expert, ".") : "",
                         names.at(id.part), id.is_bias ? ".bias" : ".weight"),
                  {size.rows}};
  if (size.is_matrix) place.dims.push_back(size.columns);
  return {place};
}

Placement PlaceInStack(const Architecture& model, const TensorId& id, std::string_view gate_and_up,
                       std::string_view down) {
  const TensorSize size = SizeOf(model, id);
  const bool is_down = id.part == Part::kDown;
  const int64_t rows = is_down ? size.rows : 2 * size.rows;
  return {Concat("layers.", id.layer, ".", is_down ? down : gate_and_up),
          {model.experts, rows, size.columns},
          id.expert * rows + (id.part == Part::kUp ? size.rows : 0)};
}

}  // namespace ridgeline
