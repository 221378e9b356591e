#include "model/architecture_json.h"

#include "model/error.h"
#include "model/formats/json_file.h"

namespace ridgeline {

NLOHMANN_JSON_SERIALIZE_ENUM(NormKind, {{NormKind::kLayer, "layer"}, {NormKind::kRms, "rms"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Activation,
                             {{Activation::kGelu, "gelu"}, {Activation::kGatedSilu, "gated_silu"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Architecture, norm, norm_epsilon, activation, qkv_bias,
                                   output_bias, mlp_bias, tied_head, transposed_matrices,
                                   heads_per_kv_head, norms_heads, window, windowed_layers,
                                   rope_theta, rope_factor, rope_original_context, rope_low_turns,
                                   rope_high_turns, rope_divisors, experts, active_experts,
                                   expert_width, renormalizes, dense_layers, embedding_scale,
                                   attention_scale, residual_scale, logit_scale)

std::string TraitsText(const Architecture& model) {
  const nlohmann::json defaults = Architecture();
  nlohmann::json traits = model;
  for (const auto& [name, value] : defaults.items()) {
    if (traits[name] == value) traits.erase(name);
  }
  return traits.empty() ? "" : traits.dump();
}

void ReadTraits(std::string_view text, Architecture& model) {
  if (text.empty()) return;
  const nlohmann::json given = ParseJsonObject(text, "the model's traits");
  nlohmann::json all = Architecture();
  for (const auto& [name, value] : given.items()) {
    const bool fits =
        all.contains(name) && (all[name].is_number_float() || !value.is_number_float());
    if (fits) all[name] = value;
  }
  try {
    all.get_to(model);
  } catch (const nlohmann::json::exception&) {
    throw Error(Fault::kInvalid, "one of the model's traits has the wrong type");
  }
  // What was not understood, be it a name or a word, does not come back.
  const nlohmann::json understood = model;
  for (const auto& [name, value] : given.items()) {
    if (understood.value(name, nlohmann::json()) == value) continue;
    throw Error(Fault::kUnsupported, "this release cannot compute a model whose ", name, " is ",
                value.dump(), "; upgrade it");
  }
}

}  // namespace ridgeline
