#pragma once

#include <memory>
#include <span>
#include <vector>

#include "measure/work.h"
#include "model/text/tokenizer.h"
#include "runner/ggml/ggml_weights.h"
#include "runner/ggml/program.h"

namespace ridgeline {

// The keys and values of some sequences. Values are transposed, so that both of attention's
// products read whole tensors: ggml rounds a strided operand to fp16.
struct KvCache {
  KvCache(const VulkanDevice& device, const GgmlWeights& weights, int64_t sequences,
          int64_t positions);

  int64_t capacity;
  TensorStore store;
  std::vector<ggml_tensor*> keys;    // Per layer: [head_width, capacity, heads, sequences]
  std::vector<ggml_tensor*> values;  // Per layer: [capacity, head_width, heads, sequences]
};

// GPT-2 as a ggml graph that takes `count` new positions of some sequences through the model.
class Pass {
 public:
  struct Options {
    int64_t sequences = 0;
    int64_t count = 0;
    const KvCache* cache = nullptr;  // Without one, every position gets logits.
    bool is_step = false;            // It attends to the cache, and not to its own positions.
    bool chooses = false;
    Kernels kernels = Kernels::kTuned;
  };

  // The first two and the cache must outlive the pass.
  Pass(const VulkanDevice& device, const GgmlWeights& weights, const Options& options);

  // [sequences, count]
  void SetTokens(std::span<const Token> tokens);

  // Makes the first new position the one after `start` cached ones. At first it is 0.
  void SetStart(int64_t start);

  const Program& program() const { return program_; }

  // `row` counts the positions that get logits.
  std::vector<float> ReadLogits(int64_t row) const;

  // One token for each sequence, if the pass chooses.
  void ReadChoices(std::span<Token> into) const;

  int64_t bytes() const { return inputs_.bytes() + program_.bytes(); }

 private:
  ggml_tensor* LookUp(const Pieces& table, ggml_tensor* indices);
  ggml_tensor* Normalize(ggml_tensor* x, const GgmlWeights::Norm& norm);
  ggml_tensor* Apply(const GgmlWeights::Linear& linear, ggml_tensor* x);
  ggml_tensor* Attend(ggml_tensor* qkv, size_t layer);
  ggml_tensor* RunBlock(ggml_tensor* hidden, size_t layer);
  void AddHead(ggml_tensor* hidden);

  const GgmlWeights& weights_;
  const Architecture& shape_;
  Options options_;
  TensorStore inputs_{3};
  ggml_tensor* tokens_;
  ggml_tensor* positions_;
  ggml_tensor* mask_;  // [keys, count]: 0, or minus infinity where a key lies in the future.
  Program program_;
  ggml_context* context_ = program_.context();
  Pieces logits_;  // One for each piece of the head.
  ggml_tensor* choices_ = nullptr;
};

}  // namespace ridgeline
