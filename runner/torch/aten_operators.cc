#include <ATen/ops/_addmm_activation.h>
#include <ATen/ops/add.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/argmax.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/softmax.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>

#include "runner/torch/operators.h"

namespace ridgeline {
namespace {

// Each is [batch, heads, positions, head_width].
struct Heads {
  at::Tensor queries;
  at::Tensor keys;
  at::Tensor values;
};

// Appends the new keys and values to the cache, if there is one, and gives all that it holds.
Heads SplitHeads(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                 const LayerCache& cache) {
  const auto [batch, start, count] = positions;
  const at::Tensor parts =
      qkv.view({batch, count, 3, shape.heads, shape.head_width}).permute({2, 0, 3, 1, 4});
  if (!cache.keys.defined()) return {parts[0], parts[1], parts[2]};
  cache.keys.narrow(2, start, count).copy_(parts[1]);
  cache.values.narrow(2, start, count).copy_(parts[2]);
  return {parts[0], cache.keys.narrow(2, 0, start + count),
          cache.values.narrow(2, 0, start + count)};
}

at::Tensor JoinHeads(const at::Tensor& heads) {
  return heads.transpose(1, 2).reshape({heads.size(0) * heads.size(2), -1});
}

class Plain : public Operators {
 public:
  explicit Plain(const at::TensorOptions& options) : options_(options) {}

  bool UsesWorkspace() const override { return false; }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return at::zeros(sizes, options_); }

  Linear PrepareLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    return {Copy(weight), bias.defined() ? Copy(bias) : bias, weight.size(0), weight.size(1)};
  }

  Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) override {
    return {Copy(weight), Copy(bias), epsilon};
  }

  at::Tensor Embed(const at::Tensor& tokens, const at::Tensor& table, const at::Tensor& positions,
                   at::Tensor) override {
    return at::add(at::embedding(table, tokens), positions).flatten(0, 1);
  }

  at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor) override {
    return at::layer_norm(x, {x.size(1)}, norm.weight, norm.bias, norm.epsilon);
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, Epilogue epilogue,
                      at::Tensor into) override {
    at::Tensor product =
        linear.bias.defined() ? at::addmm(linear.bias, x, linear.weight) : at::mm(x, linear.weight);
    if (epilogue == Epilogue::kGelu) return at::gelu(product, "tanh");
    if (epilogue == Epilogue::kAddResidual) return at::add(into, product);
    return product;
  }

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor) override {
    const auto [queries, keys, values] = SplitHeads(qkv, shape, positions, cache);
    const int64_t count = positions.count;
    at::Tensor scores = at::matmul(queries, keys.transpose(2, 3))
                            .div(std::sqrt(static_cast<double>(shape.head_width)));
    if (count > 1) {
      const at::Tensor later = at::ones({count, count}, options_.dtype(at::kBool)).triu(1);
      scores = scores.masked_fill(later, -std::numeric_limits<double>::infinity());
    }
    return JoinHeads(at::matmul(at::softmax(scores, -1), values));
  }

  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    return tokens.copy_(at::argmax(logits, 1));
  }

 private:
  at::Tensor Copy(const at::Tensor& tensor) const {
    return tensor.to(options_, /*non_blocking=*/false, /*copy=*/true);
  }

  at::TensorOptions options_;
};

class Fused : public Plain {
 public:
  Fused(const at::TensorOptions& options, bool fuse_gelu) : Plain(options), fuse_gelu_(fuse_gelu) {}

  // Stored as [out, in], the layout that BLAS libraries are fastest with. The head is padded,
  // because tensor cores shun a row of 50,257 numbers.
  Linear PrepareLinear(const at::Tensor& weight, const at::Tensor& bias) override {
    constexpr int64_t kAlignment = 64;
    const int64_t in = weight.size(0);
    const int64_t out = weight.size(1);
    const int64_t rows = bias.defined() ? out : (out + kAlignment - 1) / kAlignment * kAlignment;
    const at::Tensor stored = Allocate({rows, in});
    stored.narrow(0, 0, out).copy_(weight.t());
    return {stored.t(), bias.defined() ? Allocate({out}).copy_(bias) : bias, in, out};
  }

  // They outlive a captured graph's own memory, which the next graph reuses.
  at::Tensor AllocateLogits(int64_t rows, const Linear& head) override {
    return Allocate({rows, head.weight.size(1)});
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, Epilogue epilogue,
                      at::Tensor into) override {
    if (!linear.bias.defined()) return at::mm_out(into, x, linear.weight).narrow(1, 0, linear.out);
    if (epilogue == Epilogue::kGelu && fuse_gelu_) {
      return at::_addmm_activation(linear.bias, x, linear.weight, 1, 1, /*use_gelu=*/true);
    }
    at::Tensor product = at::addmm(linear.bias, x, linear.weight);
    if (epilogue == Epilogue::kGelu) return at::gelu_(product, "tanh");
    return epilogue == Epilogue::kAddResidual ? product.add_(into) : product;
  }

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor) override {
    const auto [queries, keys, values] = SplitHeads(qkv, shape, positions, cache);
    return JoinHeads(at::scaled_dot_product_attention(queries, keys, values, {}, 0,
                                                      /*is_causal=*/positions.count > 1));
  }

  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    return at::argmax_out(tokens, logits, 1);
  }

 private:
  bool fuse_gelu_;
};

}  // namespace

std::unique_ptr<Operators> PlainOperators(const at::TensorOptions& options) {
  return std::make_unique<Plain>(options);
}

std::unique_ptr<Operators> FusedOperators(const at::TensorOptions& options, bool fuse_gelu) {
  return std::make_unique<Fused>(options, fuse_gelu);
}

}  // namespace ridgeline
