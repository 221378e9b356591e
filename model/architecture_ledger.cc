#include "model/ledger.h"

namespace ridgeline {
namespace {

struct LayerProduct {
  double in;
  double out;
  bool biased = false;
  bool adds = false;    // To the hidden state, which is read for that.
  double matrices = 1;  // A gate's outputs never leave the operator.
};

std::vector<Stage> StagesOf(const Architecture& model, const BytesPerNumber& sizes) {
  using enum Operator;
  const double layers = model.layers;
  const double width = model.width;
  const double vocab = model.vocab;
  const double routed = model.expert_layers();
  const double windowed = std::ssize(model.windowed_layers);
  const double norm_bytes = (model.norm == NormKind::kLayer ? 2 : 1) * width * sizes.activation;
  const auto product = [&](Operator op, double launches, const LayerProduct& size) {
    const auto [in, out, biased, adds, matrices] = size;
    return Stage{.op = op,
                 .launches = launches,
                 .weights = in * out * matrices,
                 .vector_bytes = biased ? out * matrices * sizes.activation : 0,
                 .numbers = in + out * (adds ? 2 : 1)};
  };
  const auto attention = [&](double launches, double window) {
    return Stage{.op = kAttention,
                 .launches = launches,
                 .numbers = 1.0 * model.qkv_width() + model.attention_width(),
                 .cached_numbers = 2.0 * model.kv_width(),
                 .window = window,
                 .pair_flops = 4.0 * model.attention_width()};
  };
  return {{.op = kEmbed, .numbers = 2 * width, .shared_numbers = model.rotates() ? 0 : width},
          {.op = kNorm, .launches = 2 * layers, .vector_bytes = norm_bytes, .numbers = 2 * width},
          product(kQkv, layers, {width, 1.0 * model.qkv_width(), model.qkv_bias}),
          {.op = kRotary,
           .launches = model.rotates() ? layers : 0,
           .vector_bytes = model.norms_heads ? 2 * sizes.activation * model.head_width : 0,
           .numbers = 2.0 * (model.attention_width() + model.kv_width()),
           .shared_numbers = 1.0 * model.head_width},
          attention(layers - windowed, 0),
          attention(windowed, model.window),
          product(kAttentionOutput, layers,
                  {1.0 * model.attention_width(), width, model.output_bias, /*adds=*/true}),
          product(kMlpUp, layers - routed,
                  {width, 1.0 * model.mlp_width, model.mlp_bias, false, 1.0 * model.up_products()}),
          product(kMlpDown, layers - routed,
                  {1.0 * model.mlp_width, width, model.mlp_bias, /*adds=*/true}),
          product(kRouter, routed, {width, 1.0 * model.experts}),
          {.op = kExperts,
           .launches = routed,
           .weights = width * model.experts * (model.up_products() + 1) * model.expert_width,
           .numbers = model.experts + 3 * width},
          {.op = kNorm, .is_final = true, .vector_bytes = norm_bytes, .numbers = 2 * width},
          {.op = kHead, .is_final = true, .weights = width * vocab, .numbers = width + vocab},
          {.op = kArgmax, .is_final = true, .numbers = vocab}};
}

// The share of an operator's weights that lie in rows which are no multiple of 256.
double ShortShareOf(const Architecture& model, Operator op) {
  const auto is_short = [](int64_t row) { return row % 256 != 0 ? 1.0 : 0.0; };
  if (op == Operator::kAttentionOutput) return is_short(model.attention_width());
  if (op == Operator::kMlpDown) return is_short(model.mlp_width);
  if (op != Operator::kExperts) return is_short(model.width);
  return (model.up_products() * is_short(model.width) + is_short(model.expert_width)) /
         (model.up_products() + 1);
}

}  // namespace

Ledger LedgerOf(const Architecture& model, const BytesPerNumber& sizes) {
  const double expanded = (model.expert_layers() < model.layers ? model.mlp_width : 0) +
                          model.active_experts * (model.width + model.expert_width);
  const double held = 2 * model.width + model.qkv_width() + model.attention_width() + expanded;
  Ledger ledger{.family = model.family,
                .width = model.width,
                .vocab = model.vocab,
                .context = model.context,
                .experts = model.experts,
                .active_experts = model.active_experts,
                .parameters = static_cast<double>(Parameters(model)),
                .resting_weights =
                    1.0 * model.width *
                    ((model.tied_head ? 0 : model.vocab) + (model.rotates() ? 0 : model.context)),
                .density = sizes.density,
                .held_numbers = held,
                .kept_numbers = model.layers *
                                (held + 2 * model.width + (2 * model.up_products() - 1) * expanded),
                .stages = StagesOf(model, sizes)};
  std::erase_if(ledger.stages, [](const Stage& stage) { return stage.launches == 0; });
  ledger.weight_bytes = ledger.resting_weights * sizes.OfWeightIn(Operator::kEmbed);
  for (Stage& stage : ledger.stages) {
    stage.weight_bytes = stage.weights * sizes.OfWeightIn(stage.op);
    stage.short_weights = stage.weights * ShortShareOf(model, stage.op);
    ledger.weight_bytes += stage.launches * stage.bytes();
  }
  return ledger;
}

}  // namespace ridgeline
