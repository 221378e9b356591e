#pragma once

#include <map>
#include <span>
#include <vector>

#include "measure/work.h"
#include "model/routing.h"
#include "model/text/tokenizer.h"
#include "runner/ggml/ggml_weights.h"
#include "runner/ggml/program.h"
#include "runner/ggml/sequence_memory.h"

namespace ridgeline {

// A ggml graph that takes `count` new positions of some sequences through a model.
class Pass {
 public:
  struct Options {
    int64_t sequences = 0;
    int64_t count = 0;
    const TokenTable* tokens = nullptr;
    const KvCache* cache = nullptr;  // Without one, it takes whole sequences.
    int64_t keys = 0;                // The positions that attention reads.
    bool all_logits = false;
    bool chooses = false;  // For each row of logits. The table gets them unless `all_logits`.
    // RotaryTable's, for every position that it may take. Without them, one kernel finds its own.
    std::span<const float> angles;
    Kernels kernels = Kernels::kTuned;
  };

  // The first two, and what the options refer to, must outlive the pass.
  Pass(const VulkanDevice& device, const GgmlWeights& weights, const Options& options);

  // Makes the first new position the one after `start` cached ones. It must precede each run.
  void SetStart(int64_t start);

  const Program& program() const { return program_; }

  // One for each piece of the head, with a row for each position that gets logits.
  const Pieces& logits() const { return logits_; }
  // Its first sequence is that one of the routing's.
  void LogExperts(int64_t first_sequence, Routing& routing) const;

  // [sequences, count], if it chooses for all logits.
  std::vector<Token> ReadChoices() const;
  int64_t bytes() const { return inputs_.bytes() + program_.bytes(); }

 private:
  ggml_tensor* LookUp(const Pieces& table, ggml_tensor* indices);
  ggml_tensor* Normalize(ggml_tensor* x, const GgmlWeights::Norm& norm);
  ggml_tensor* Apply(const GgmlWeights::Linear& linear, ggml_tensor* x);
  ggml_tensor* AddResidual(ggml_tensor* change, ggml_tensor* hidden);
  ggml_tensor* HeadsOf(ggml_tensor* qkv, int64_t first, int64_t count);
  ggml_tensor* Rotate(ggml_tensor* qkv, const GgmlWeights::Block& block);
  ggml_tensor* MixExperts(ggml_tensor* x, ggml_tensor* scores, size_t layer);
  ggml_tensor* AttendInSteps(ggml_tensor* queries, ggml_tensor* keys, ggml_tensor* values,
                             ggml_tensor* mask);
  ggml_tensor* Attend(ggml_tensor* queries_and_keys, ggml_tensor* qkv, size_t layer);
  ggml_tensor* RunBlock(ggml_tensor* hidden, size_t layer);
  void AddHead(ggml_tensor* hidden);

  const GgmlWeights& weights_;
  const Architecture& shape_;
  Options options_;
  int64_t start_ = -1;
  TensorStore inputs_{7};
  ggml_tensor* token_rows_;  // These two index the table of tokens.
  ggml_tensor* choice_row_;
  ggml_tensor* positions_;
  // By the window, or 0: [keys, count], with minus infinity where a query does not see a key.
  std::map<int64_t, ggml_tensor*> masks_;
  // [head_width, 1, count]: what a head is multiplied by, and what its swapped halves are.
  ggml_tensor* cosines_ = nullptr;
  ggml_tensor* sines_ = nullptr;
  ggml_tensor* periods_ = nullptr;  // In their place: the positions in a radian, for each pair.
  Program program_;
  ggml_context* context_ = program_.context();
  Pieces logits_;
  std::map<size_t, ggml_tensor*> chosen_experts_;  // By layer: [active_experts, rows]
  ggml_tensor* choices_ = nullptr;
};

}  // namespace ridgeline
