#pragma once

#include <cstdint>
#include <functional>

#include "model/architecture.h"

// A model's tensors, by their place in the graph. A matrix is [out, in], and a vector one column.
namespace ridgeline {

enum class Part {
  kTokenEmbedding,
  kPositionEmbedding,
  kFinalNorm,
  kHead,
  // In each layer.
  kAttentionNorm,
  kQuery,
  kKey,
  kValue,
  kQueryNorm,
  kKeyNorm,
  kAttentionOutput,
  kMlpNorm,
  kRouter,
  // In the layer's MLP, or in each of its experts.
  kGate,
  kUp,
  kDown,
};

inline constexpr int64_t kNoExpert = -1;

struct TensorId {
  Part part = Part::kTokenEmbedding;
  int64_t layer = 0;
  int64_t expert = kNoExpert;
  bool is_bias = false;

  TensorId bias() const { return {part, layer, expert, true}; }
};

struct TensorSize {
  int64_t rows = 0;
  int64_t columns = 1;
  bool is_matrix = false;

  int64_t numbers() const { return rows * columns; }
};

TensorSize SizeOf(const Architecture& model, const TensorId& id);

bool HasBias(const Architecture& model, const TensorId& weight);

// What the output head multiplies by.
inline TensorId HeadOf(const Architecture& model) {
  return {model.tied_head ? Part::kTokenEmbedding : Part::kHead};
}

// Visits each distinct tensor once.
void ForEachTensor(const Architecture& model, const std::function<void(const TensorId&)>& visit);

}  // namespace ridgeline
