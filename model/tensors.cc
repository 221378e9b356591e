#include "model/tensors.h"

namespace ridgeline {
namespace {

TensorSize WeightSize(const Architecture& model, const TensorId& id) {
  const int64_t inner = id.expert == kNoExpert ? model.mlp_width : model.expert_width;
  switch (id.part) {
    case Part::kTokenEmbedding:
    case Part::kHead:
      return {model.vocab, model.width, true};
    case Part::kPositionEmbedding:
      return {model.context, model.width, true};
    case Part::kFinalNorm:
    case Part::kAttentionNorm:
    case Part::kMlpNorm:
      return {model.width};
    case Part::kQueryNorm:
    case Part::kKeyNorm:
      return {model.head_width};
    case Part::kQuery:
      return {model.attention_width(), model.width, true};
    case Part::kKey:
    case Part::kValue:
      return {model.kv_width(), model.width, true};
    case Part::kAttentionOutput:
      return {model.width, model.attention_width(), true};
    case Part::kRouter:
      return {model.experts, model.width, true};
    case Part::kGate:
    case Part::kUp:
      return {inner, model.width, true};
    case Part::kDown:
      break;
  }
  return {model.width, inner, true};
}

}  // namespace

TensorSize SizeOf(const Architecture& model, const TensorId& id) {
  const TensorSize weight = WeightSize(model, id);
  return id.is_bias ? TensorSize{weight.rows} : weight;
}

bool HasBias(const Architecture& model, const TensorId& weight) {
  switch (weight.part) {
    case Part::kFinalNorm:
    case Part::kAttentionNorm:
    case Part::kMlpNorm:
      return model.norm == NormKind::kLayer;
    case Part::kQuery:
    case Part::kKey:
    case Part::kValue:
      return model.qkv_bias;
    case Part::kAttentionOutput:
      return model.output_bias;
    case Part::kGate:
    case Part::kUp:
    case Part::kDown:
      return model.mlp_bias && weight.expert == kNoExpert;
    case Part::kTokenEmbedding:
    case Part::kPositionEmbedding:
    case Part::kHead:
    case Part::kQueryNorm:
    case Part::kKeyNorm:
    case Part::kRouter:
      break;
  }
  return false;
}

void ForEachTensor(const Architecture& model, const std::function<void(const TensorId&)>& visit) {
  using enum Part;
  const auto add = [&](std::initializer_list<Part> parts, int64_t layer = 0,
                       int64_t expert = kNoExpert) {
    for (const Part part : parts) {
      const TensorId id{part, layer, expert};
      visit(id);
      if (HasBias(model, id)) visit(id.bias());
    }
  };
  const auto add_mlp = [&](int64_t layer, int64_t expert) {
    if (model.activation == Activation::kGatedSilu) add({kGate}, layer, expert);
    add({kUp, kDown}, layer, expert);
  };
  add({kTokenEmbedding, kFinalNorm});
  if (!model.rotates()) add({kPositionEmbedding});
  if (!model.tied_head) add({kHead});
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    add({kAttentionNorm, kQuery, kKey, kValue, kAttentionOutput, kMlpNorm}, layer);
    if (model.norms_heads) add({kQueryNorm, kKeyNorm}, layer);
    if (!model.HasExperts(layer)) {
      add_mlp(layer, kNoExpert);
      continue;
    }
    add({kRouter}, layer);
    for (int64_t expert = 0; expert < model.experts; ++expert) add_mlp(layer, expert);
  }
}

}  // namespace ridgeline
