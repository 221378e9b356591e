#pragma once

#include <map>
#include <memory>
#include <vector>

#include "model/block.h"
#include "runner/torch/host_weights.h"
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
  at::Tensor scores;  // A router's.
  // These have a row for each position that gets logits.
  at::Tensor last_hidden;
  at::Tensor last_normalized;
  at::Tensor logits;
  at::Tensor chosen;  // Each layer's experts: [layers, rows, active_experts]. For all kernels.
};

// What lasts from one pass over some sequences to the next.
struct Memory {
  std::vector<LayerCache> cache;  // Empty if nothing is kept.
  at::Tensor angles;              // For rotary positions.
  int64_t key_parts = 1;          // As in Positions.
};

enum class Logits { kAllPositions, kLastPosition };

// A model's weights, and the order of its operators, on one set of kernels.
class Graph {
 public:
  Graph(const HostWeights& weights, std::unique_ptr<Operators> operators,
        const Packer& packer = {});

  void Reserve(int64_t rows) const { operators_->Reserve(rows, shape_); }
  // For passes over `count` positions of `batch` sequences.
  Workspace NewWorkspace(int64_t batch, int64_t count, Logits wanted) const;
  Memory NewMemory(int64_t batch, int64_t capacity, bool caches) const;

  // Takes `tokens`, [batch, count], which follow `start` cached positions, and returns logits,
  // [batch × count or batch, vocab]. Appends to the cache, if there is one. With `index`, which has
  // the new positions on the device, `start` is not used, and no size or address depends on them.
  at::Tensor Run(const at::Tensor& tokens, int64_t start, const Memory& memory, Logits wanted,
                 const Workspace& workspace, const at::Tensor& index = {}) const;
  // Writes the greedy choice for each row of `logits` to `tokens`.
  void Choose(const at::Tensor& logits, const at::Tensor& tokens) const;

  // Tells `tracer` of each operator from now on, until it is given null.
  void TraceWith(Tracer* tracer) { tracer_ = tracer; }

  bool CanBeRecorded(int64_t rows) const {
    return shape_.expert_layers() == 0 ||
           (!is_packed_ && !operators_->WaitsForRouter(rows, shape_));
  }
  // Has autograd follow each parameter, and gives them. A tied head becomes the embedding again,
  // and logits come without the architecture's scale. Only for PlainOperators.
  std::vector<at::Tensor> MakeTrainable();
  // As Model::Conditions.
  std::map<std::string, double> Conditions() const;
  const Architecture& architecture() const { return shape_; }
  at::Device device() const { return token_embedding_.rows.device(); }

 private:
  using Block = BlockWeights<Norm, Linear, Experts>;

  template <typename Visit>
  void ForEachLinear(const Visit& visit) const;
  template <typename Method, typename... Arguments>
  auto Launch(Operator op, Method method, const Arguments&... arguments) const;

  at::Tensor RunOperators(const at::Tensor& tokens, int64_t start, const Memory& memory,
                          Logits wanted, const Workspace& workspace, const at::Tensor& index) const;
  at::Tensor RunBlock(int64_t layer, at::Tensor hidden, const Positions& positions,
                      const at::Tensor& angles, const Memory& memory,
                      const Workspace& workspace) const;

  Architecture shape_;
  std::unique_ptr<Operators> operators_;
  bool is_packed_;
  bool head_is_embedding_ = false;
  Table token_embedding_;
  at::Tensor position_embedding_;
  std::vector<Block> blocks_;
  Norm before_head_;
  Linear head_;
  Tracer* tracer_ = nullptr;
};

}  // namespace ridgeline
