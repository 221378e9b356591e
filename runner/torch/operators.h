#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "measure/formats.h"
#include "measure/work.h"
#include "model/formats/encodings.h"
#include "model/tensor_source.h"
#include "model/tensors.h"

namespace ridgeline {
namespace cpu {
enum class Packing;
}

// The type of activations.
inline at::ScalarType ActivationType(Precision precision) {
  switch (precision) {
    case Precision::kFp16:
      return at::kHalf;
    case Precision::kBf16:
      return at::kBFloat16;
    case Precision::kFp32:
    case Precision::kTf32:
    case Precision::kInt8:
    case Precision::kQ8_0:
    case Precision::kQ4_0:
    case Precision::kQ4KM:
      break;
  }
  return at::kFloat;
}

// That of a q8_0 cache is bytes.
inline at::ScalarType CacheTypeOf(KvType type) {
  switch (type) {
    case KvType::kFp32:
      return at::kFloat;
    case KvType::kFp16:
      return at::kHalf;
    case KvType::kBf16:
      return at::kBFloat16;
    case KvType::kQ8_0:
      break;
  }
  return at::kByte;
}

// What follows a matrix product and its bias.
enum class Epilogue {
  kNone,
  kGelu,
  kGatedSilu,  // The matrix has the gates and then what they scale, and the result half its
               // outputs.
  kAddResidual,
  kLogits,  // Nothing follows, and the result may lie in rows that are padded.
};

// A weight matrix in whatever form its Operators multiply by.
struct Linear {
  at::Tensor weight;
  at::Tensor bias;  // May be undefined.
  int64_t in = 0;
  int64_t out = 0;
  Epilogue epilogue = Epilogue::kNone;
  double residual_scale = 1;            // Of the product and its bias, as they are added.
  std::optional<cpu::Packing> packing;  // If `weight` is [panels, bytes] for cpu::Multiply.
  Encoding encoding = Encoding::kF32;   // That which packed integers came from.
  std::vector<Linear> parts;  // In place of `weight`: runs of outputs, each with its own encoding.
  // Or, from a Packer: the product without its bias, and the bytes of the matrix that it reads.
  std::function<at::Tensor(const at::Tensor& x)> product;
  int64_t packed_bytes = 0;
};

// An embedding: [entries, width] or, in an encoding, [entries, bytes].
struct Table {
  at::Tensor rows;
  std::optional<Encoding> encoding;
};

// A layer norm if it has a bias, and else an RMS norm.
struct Norm {
  at::Tensor weight;
  at::Tensor bias;
  double epsilon = 0;
};

// An fp32 matrix on the host, [in, out] and possibly transposed, with any bias.
struct HostLinear {
  at::Tensor weight;
  at::Tensor bias;
  Epilogue epilogue = Epilogue::kNone;
  // In place of `weight`, for operators that keep encodings: runs of outputs, of `in` inputs.
  std::vector<EncodedRows> encoded;
  int64_t in = 0;
  Part part = Part::kHead;  // Of its last outputs.
};

// Keeps matrices in a form that has its own product, which any Operators can multiply by.
struct Packer {
  std::function<std::optional<Linear>(const HostLinear&)> pack;  // It may leave one to them.
  bool takes_encodings = false;
};

// One layer's experts.
struct Experts {
  std::vector<Linear> up;
  std::vector<Linear> down;
  // [experts, out, in], if those are views of them.
  at::Tensor stacked_up;
  at::Tensor stacked_down;
};

// What one layer's experts work on.
struct Mixture {
  at::Tensor x;
  at::Tensor scores;  // The router's, [rows, experts].
  at::Tensor chosen;  // [rows, active_experts], to be written.
  at::Tensor hidden;  // The residual, which may be overwritten.
};

// One layer's keys and values, each [batch, KV heads, capacity, head_width]. Undefined if no cache.
struct LayerCache {
  at::Tensor keys;
  at::Tensor values;
  at::Tensor both;  // Those two are its halves.
};

// The new positions of a pass: `count` in each of `batch` sequences, after `start` cached ones.
struct Positions {
  int64_t batch = 0;
  int64_t start = 0;
  int64_t count = 0;
  int64_t window = 0;  // As Architecture::WindowOf.
  // If the device keeps the place, these stand for `start`: [count], and AttentionMask's.
  at::Tensor index;
  at::Tensor mask;
  int64_t key_parts = 1;  // With those, the equal parts of the cache that are read side by side.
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

  // For keys and values, whose last size is the head's width.
  virtual at::Tensor AllocateCache(at::IntArrayRef sizes) { return Allocate(sizes); }

  // Whether it takes matrices and the token embedding as they are stored.
  virtual bool KeepsEncodings() const { return false; }

  // Calls `pass`, which launches the operators of one pass over this many rows.
  virtual void RunPass(int64_t /*rows*/, const std::function<void()>& pass) { pass(); }

  // Sizes any memory of its own for a new batch's passes over this many rows.
  virtual void Reserve(int64_t /*rows*/, const Architecture&) {}
  // Where the head is to write this many rows, if it does not allocate them.
  virtual at::Tensor AllocateLogits(int64_t rows, const Linear& head) {
    return UsesWorkspace() ? Allocate({rows, head.out}) : at::Tensor();
  }

  // These copy what they are given.
  virtual Linear PrepareLinear(const HostLinear& host) = 0;
  virtual Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) = 0;
  // `read` gives one expert's up and down matrices.
  using ExpertReader = std::function<std::pair<HostLinear, HostLinear>(int64_t expert)>;
  virtual Experts PrepareExperts(int64_t count, const ExpertReader& read) {
    Experts experts;
    for (int64_t expert = 0; expert < count; ++expert) {
      const auto [up, down] = read(expert);
      experts.up.push_back(PrepareLinear(up));
      experts.down.push_back(PrepareLinear(down));
    }
    return experts;
  }
  // Takes RotaryTable's, and gives a table with a row for each position.
  virtual at::Tensor PrepareAngles(const at::Tensor& table) = 0;

  // What Rotate is to get for the positions at `index`.
  virtual at::Tensor AnglesAt(const at::Tensor& table, const at::Tensor& index,
                              const Architecture&) {
    return table.index_select(0, index);
  }

  // `tokens` is [batch, count]. `positions` is undefined, or [count, width] of their embedding.
  virtual at::Tensor Embed(const at::Tensor& tokens, const Table& table, double scale,
                           const at::Tensor& positions, at::Tensor into) = 0;
  virtual at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor into) = 0;
  // For kAddResidual, `into` always holds the residual, and may be overwritten.
  virtual at::Tensor Multiply(const at::Tensor& x, const Linear& linear, at::Tensor into) = 0;
  // Turns the queries and keys, perhaps in `qkv` itself, after their norms if those have weights.
  // `angles` has the rows of the new positions.
  virtual at::Tensor Rotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                            const Norm& of_queries, const Norm& of_keys) = 0;
  // Causal attention over `qkv`, [rows, qkv_width]. Appends to `cache`.
  virtual at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape,
                            const Positions& positions, const LayerCache& cache,
                            at::Tensor into) = 0;
  // Gives the new residual.
  virtual at::Tensor MixExperts(const Mixture& mixture, const Experts& experts,
                                const Architecture& shape) = 0;
  // Whether that then asks the device which experts were chosen, which no recording can do.
  virtual bool WaitsForRouter(int64_t /*rows*/, const Architecture&) const { return true; }
  // Writes the index of each row's largest logit to `tokens`, [rows], and returns that.
  virtual at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) = 0;
};

// One stock ATen operator per step, each allocating its result, as eager PyTorch runs the model.
// They can be differentiated. With `fuses_attention`, that is ATen's one operator.
std::unique_ptr<Operators> PlainOperators(const at::TensorOptions& options,
                                          bool fuses_attention = false);

struct Fusions {
  bool gelu = false;  // In the product's epilogue, which only a GPU has in GPT-2's form.
  std::optional<at::ScalarType> cache_type;  // By default, that of the activations.
};

// ATen's fused attention and epilogues, and an output head padded to an aligned size. Only these
// take Positions with an index.
std::unique_ptr<Operators> FusedOperators(const at::TensorOptions& options,
                                          const Fusions& fusions = {});

// Operators::Multiply in stock ATen operators, which allocate the result.
at::Tensor MultiplyInSteps(const at::Tensor& x, const Linear& linear, const at::Tensor& residual);

}  // namespace ridgeline
