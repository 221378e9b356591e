#include "model/recipes.h"

namespace ridgeline {
namespace {

// The first and last eighth of the layers, and every third between.
bool GetsMoreBits(int64_t layer, int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

Encoding InMediumMix(const Architecture& model, const TensorId& id) {
  using enum Part;
  const bool eight_experts = model.experts == 8;
  // GPT-2's queries and keys share a tensor with its values.
  const bool with_values =
      id.part == kValue || (model.transposed_matrices && (id.part == kQuery || id.part == kKey));
  if (eight_experts && (id.part == kKey || id.part == kValue)) return Encoding::kQ8_0;
  if (eight_experts && id.part == kAttentionOutput) return Encoding::kQ5K;
  if ((with_values || id.part == kDown) && GetsMoreBits(id.layer, model.layers))
    return Encoding::kQ6K;
  const bool seventy_billion = model.layers == 80 && model.heads_per_kv_head > 1;
  return with_values && seventy_billion ? Encoding::kQ5K : Encoding::kQ4K;
}

Encoding Wanted(Recipe recipe, const Architecture& model, const TensorId& id) {
  const bool is_head = id.part == HeadOf(model).part;
  switch (recipe) {
    case Recipe::kQ8_0:
      return Encoding::kQ8_0;
    case Recipe::kQ4_0:
      return is_head ? Encoding::kQ6K : Encoding::kQ4_0;
    case Recipe::kQ4KM:
      break;
  }
  return is_head ? Encoding::kQ6K : InMediumMix(model, id);
}

}  // namespace

Encoding EncodingIn(Recipe recipe, const Architecture& model, const TensorId& id) {
  const TensorSize size = SizeOf(model, id);
  if (!size.is_matrix || id.part == Part::kRouter || id.part == Part::kPositionEmbedding)
    return Encoding::kF32;
  if (size.columns % kGroupNumbers != 0) return Encoding::kF16;
  const Encoding wanted = Wanted(recipe, model, id);
  if (size.columns % FormatOf(wanted).numbers == 0) return wanted;
  return wanted == Encoding::kQ4K   ? Encoding::kQ5_0
         : wanted == Encoding::kQ5K ? Encoding::kQ5_1
                                    : Encoding::kQ8_0;
}

WeightSizes MeanBytesPerWeight(const Architecture& model,
                               const std::function<Encoding(const TensorId&)>& encoding_of) {
  using enum Part;
  WeightSizes bytes;
  WeightSizes weights;
  const auto add = [&](Operator op, const TensorId& id) {
    const int64_t numbers = SizeOf(model, id).numbers();
    bytes[op] += static_cast<double>(EncodedBytes(encoding_of(id), numbers));
    weights[op] += static_cast<double>(numbers);
  };
  add(Operator::kEmbed, {kTokenEmbedding});
  add(Operator::kHead, HeadOf(model));
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    for (const Part part : {kQuery, kKey, kValue}) add(Operator::kQkv, {part, layer});
    add(Operator::kAttentionOutput, {kAttentionOutput, layer});
    if (model.HasExperts(layer)) {
      add(Operator::kRouter, {kRouter, layer});
      for (const Part part : {kGate, kUp, kDown}) add(Operator::kExperts, {part, layer, 0});
      continue;
    }
    if (model.up_products() > 1) add(Operator::kMlpUp, {kGate, layer});
    add(Operator::kMlpUp, {kUp, layer});
    add(Operator::kMlpDown, {kDown, layer});
  }
  for (auto& [op, total] : bytes) total /= weights[op];
  return bytes;
}

}  // namespace ridgeline
