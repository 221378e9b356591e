#include "runner/ggml/sequence_memory.h"

#include <algorithm>
#include <bit>

namespace ridgeline {

int64_t KeysToRead(int64_t filled) {
  const int64_t unit = std::max<int64_t>(32, std::bit_floor(static_cast<uint64_t>(filled)) / 8);
  return (filled + unit - 1) / unit * unit;
}

KvCache::KvCache(const VulkanDevice& device, const GgmlWeights& weights, int64_t sequences,
                 int64_t positions)
    : store(2 * weights.blocks.size()) {
  const Architecture& shape = weights.shape;
  for (int64_t layer = 0; layer < shape.layers; ++layer) {
    for (auto* tensors : {&keys, &values}) {
      tensors->push_back(store.Declare(weights.cache_type, {shape.head_width, KeysToRead(positions),
                                                            shape.kv_heads(), sequences}));
    }
  }
  store.Allocate(device);
}

TokenTable::TokenTable(const VulkanDevice& device, int64_t sequences, int64_t positions)
    : tensor_(store_.Declare(GGML_TYPE_F32, {sequences, 2 * positions})), is_chosen_(positions) {
  store_.Allocate(device);
}

void TokenTable::Set(int64_t position, std::span<const Token> tokens) {
  const int64_t sequences = tensor_->ne[0];
  const int64_t count = std::ssize(tokens) / sequences;
  std::vector<float> rows(2 * tokens.size());
  for (int64_t i = 0; i < std::ssize(tokens); ++i)
    rows[2 * (i % count) * sequences + i / count] = static_cast<float>(tokens[i]);
  UploadFloats(rows, tensor_, 2 * position);
  std::fill_n(&is_chosen_.at(position), count, 0);
}

void TokenTable::Read(int64_t position, std::span<Token> into) const {
  const int64_t sequences = tensor_->ne[0];
  const int64_t count = std::ssize(into) / sequences;
  std::vector<float> rows(2 * into.size());
  ggml_backend_tensor_get(tensor_, rows.data(), 2 * position * tensor_->nb[1],
                          rows.size() * sizeof(float));
  for (int64_t i = 0; i < std::ssize(into); ++i) {
    const int64_t row = RowToRead(position + i % count) - 2 * position;
    into[i] = static_cast<Token>(rows[row * sequences + i / count]);
  }
}

}  // namespace ridgeline
