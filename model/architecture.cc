#include "model/architecture.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "model/error.h"

namespace ridgeline {
namespace {

constexpr Architecture PublishedShape(int64_t layers, int64_t width) {
  return {.layers = layers,
          .width = width,
          .heads = width / 64,
          .head_width = 64,
          .mlp_width = 4 * width,
          .vocab = 50257,
          .context = 1024};
}

constexpr std::array kNamedModels = {
    NamedModel{"gpt2-small", "openai-community/gpt2", PublishedShape(12, 768)},
    NamedModel{"gpt2-medium", "openai-community/gpt2-medium", PublishedShape(24, 1024)},
    NamedModel{"gpt2-large", "openai-community/gpt2-large", PublishedShape(36, 1280)},
    NamedModel{"gpt2-xl", "openai-community/gpt2-xl", PublishedShape(48, 1600)},
    NamedModel{"distilgpt2", "distilbert/distilgpt2", PublishedShape(6, 768)},
};

}  // namespace

int64_t MatrixWeights(const Architecture& shape) {
  const int64_t per_layer = shape.width * (4 * shape.attention_width() + 2 * shape.mlp_width);
  return shape.layers * per_layer + shape.vocab * shape.width;
}

int64_t Parameters(const Architecture& shape) {
  const int64_t biases = 3 * shape.attention_width() + shape.mlp_width + 2 * shape.width;
  const int64_t norm = 2 * shape.width;
  return MatrixWeights(shape) + shape.layers * (biases + 2 * norm) + norm +
         shape.context * shape.width;
}

std::string Describe(const Architecture& shape) {
  return Concat("layers ", shape.layers, ", width ", shape.width, ", heads ", shape.heads,
                ", head_width ", shape.head_width, ", mlp_width ", shape.mlp_width, ", vocab ",
                shape.vocab, ", context ", shape.context);
}

std::span<const NamedModel> NamedModels() { return kNamedModels; }

const NamedModel* FindNamedModel(std::string_view name) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const NamedModel& model : kNamedModels) {
    const std::string_view without_owner = model.hub_id.substr(model.hub_id.find('/') + 1);
    if (lower == model.name || lower == model.hub_id || lower == without_owner) return &model;
  }
  return nullptr;
}

}  // namespace ridgeline
