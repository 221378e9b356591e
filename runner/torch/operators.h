#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "measure/work.h"

namespace ridgeline {
namespace cpu {
enum class Packing;
}

// The type of activations and the KV cache.
inline at::ScalarType ActivationType(Precision precision) {
  return precision == Precision::kFp16   ? at::kHalf
         : precision == Precision::kBf16 ? at::kBFloat16
                                         : at::kFloat;
}

// What follows a matrix product and its bias.
enum class Epilogue {
  kNone,
  kGelu,
  kAddResidual,
};

// A weight matrix in whatever form its Operators multiply by.
struct Linear {
  at::Tensor weight;
  at::Tensor bias;  // Undefined for the output head.
  int64_t in = 0;
  int64_t out = 0;
  std::optional<cpu::Packing> packing;  // If `weight` is [panels, bytes] for cpu::Multiply.
};

struct Norm {
  at::Tensor weight;
  at::Tensor bias;
  double epsilon = 0;
};

// One layer's keys and values, each [batch, heads, capacity, head_width]. Undefined without a
// cache.
struct LayerCache {
  at::Tensor keys;
  at::Tensor values;
};

// The new positions of a pass: `count` in each of `batch` sequences, after `start` cached ones.
// Either `start` is 0 or `count` is 1.
struct Positions {
  int64_t batch = 0;
  int64_t start = 0;
  int64_t count = 0;
};

// One set of kernels for the operators of the cost model.
//
// Activations are contiguous [rows, features], with a row for each position of each sequence. Every
// operator returns its result. If UsesWorkspace(), it writes that to `into`, which has the result's
// size; otherwise `into` is undefined, but for the head's, and it allocates.
class Operators {
 public:
  virtual ~Operators() = default;

  virtual bool UsesWorkspace() const = 0;
  // Memory for a tensor that lives as long as a model or a batch.
  virtual at::Tensor Allocate(at::IntArrayRef sizes) = 0;

  // Where the head is to write this many rows, if it does not allocate them.
  virtual at::Tensor AllocateLogits(int64_t rows, const Linear& head) {
    return UsesWorkspace() ? Allocate({rows, head.out}) : at::Tensor();
  }

  // Both take fp32 tensors on the host, and copy them. `weight` is [in, out], possibly transposed.
  virtual Linear PrepareLinear(const at::Tensor& weight, const at::Tensor& bias) = 0;
  virtual Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) = 0;

  // `tokens` is [batch, count]; `positions` is the [count, width] slice of the position embedding.
  virtual at::Tensor Embed(const at::Tensor& tokens, const at::Tensor& table,
                           const at::Tensor& positions, at::Tensor into) = 0;
  virtual at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor into) = 0;
  // For kAddResidual, `into` always holds the residual, and may be overwritten.
  virtual at::Tensor Multiply(const at::Tensor& x, const Linear& linear, Epilogue epilogue,
                              at::Tensor into) = 0;
  // Causal attention over `qkv`, [rows, 3 × heads × head_width]. Appends to `cache`.
  virtual at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape,
                            const Positions& positions, const LayerCache& cache,
                            at::Tensor into) = 0;
  // Writes the index of each row's largest logit to `tokens`, [rows], and returns that.
  virtual at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) = 0;
};

// One stock ATen operator per step, each allocating its result, as eager PyTorch runs the model.
std::unique_ptr<Operators> PlainOperators(const at::TensorOptions& options);

// ATen's fused attention and epilogues, and an output head padded to an aligned size. With
// `fuse_gelu`, GELU runs in the product's epilogue, which only a GPU has in GPT-2's form.
std::unique_ptr<Operators> FusedOperators(const at::TensorOptions& options, bool fuse_gelu);

}  // namespace ridgeline
