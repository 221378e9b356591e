#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/text/tokenizer.h"
#include "runner/ggml/ggml_weights.h"

namespace ridgeline {

// What a pass reads of a cache that holds `filled` positions. Each size takes a graph of its own,
// so it is rounded up: by less than 32, or an eighth.
int64_t KeysToRead(int64_t filled);

// The keys and values of some sequences.
struct KvCache {
  KvCache(const VulkanDevice& device, const GgmlWeights& weights, int64_t sequences,
          int64_t positions);

  TensorStore store;
  // For each layer: [head_width, KeysToRead(positions), KV heads, sequences].
  std::vector<ggml_tensor*> keys;
  std::vector<ggml_tensor*> values;
};

// The tokens of some sequences, on the device. A position has a row for the tokens that the host
// gave and one for those that a pass chose, so that a choice overwrites nothing until it is taken.
class TokenTable {
 public:
  TokenTable(const VulkanDevice& device, int64_t sequences, int64_t positions);

  // [sequences, rows], in fp32, since ggml scatters no integers.
  ggml_tensor* tensor() const { return tensor_; }
  int32_t RowToRead(int64_t position) const { return 2 * position + is_chosen_.at(position); }
  static int32_t RowOfChoice(int64_t position) { return 2 * position + 1; }
  void TakeChoice(int64_t position) { is_chosen_.at(position) = 1; }

  // Both have [sequences, some] tokens.
  void Set(int64_t position, std::span<const Token> tokens);
  void Read(int64_t position, std::span<Token> into) const;

 private:
  TensorStore store_{1};
  ggml_tensor* tensor_;
  std::vector<uint8_t> is_chosen_;
};

}  // namespace ridgeline
