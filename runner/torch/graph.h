#pragma once

#include <memory>
#include <vector>

#include "model/block.h"
#include "model/tensor_source.h"
#include "runner/torch/operators.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// Where each operator writes, all [rows, features]. Undefined for kernels that allocate.
struct Workspace {
  at::Tensor hidden;
  at::Tensor normalized;
  at::Tensor qkv;
  at::Tensor attended;
  at::Tensor expanded;
  // These have a row for each position that gets logits.
  at::Tensor last_hidden;
  at::Tensor last_normalized;
  at::Tensor logits;
};

enum class Logits { kAllPositions, kLastPosition };

// GPT-2's weights, and the order of its operators, on one set of kernels.
class Graph {
 public:
  Graph(const Weights& weights, std::unique_ptr<Operators> operators);

  // For passes over `count` positions of `batch` sequences.
  Workspace NewWorkspace(int64_t batch, int64_t count, Logits wanted) const;
  std::vector<LayerCache> NewCache(int64_t batch, int64_t capacity) const;

  // Takes `tokens`, [batch, count], which follow `start` cached positions, and returns logits,
  // [batch × count or batch, vocab]. Appends to `cache`, unless that is empty.
  at::Tensor Run(const at::Tensor& tokens, int64_t start, const std::vector<LayerCache>& cache,
                 Logits wanted, const Workspace& workspace) const;

  // Writes the greedy choice for each row of `logits` to `tokens`.
  void Choose(const at::Tensor& logits, const at::Tensor& tokens) const;

  // Tells `tracer` of each operator from now on, until it is given null.
  void TraceWith(Tracer* tracer) { tracer_ = tracer; }

  at::Device device() const { return token_embedding_.device(); }

 private:
  using Block = BlockWeights<Norm, Linear>;

  template <typename Method, typename... Arguments>
  auto Launch(Operator op, Method method, const Arguments&... arguments) const;

  at::Tensor RunBlock(const Block& block, at::Tensor hidden, const Positions& positions,
                      const LayerCache& cache, const Workspace& workspace) const;

  Architecture shape_;
  std::unique_ptr<Operators> operators_;
  at::Tensor token_embedding_;
  at::Tensor position_embedding_;
  std::vector<Block> blocks_;
  Norm before_head_;
  Linear head_;
  Tracer* tracer_ = nullptr;
};

}  // namespace ridgeline
