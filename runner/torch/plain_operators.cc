#include <ATen/ops/add.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/argmax.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/softmax.h>
#include <ATen/ops/zeros.h>

#include <cmath>
#include <limits>

#include "runner/torch/operators.h"

namespace ridgeline {
namespace {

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

  at::Tensor Attend(const at::Tensor& qkv, const Shape& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor) override {
    const auto [batch, start, count] = positions;
    // [3, batch, heads, count, head_width]
    const at::Tensor parts =
        qkv.view({batch, count, 3, shape.heads, shape.head_width}).permute({2, 0, 3, 1, 4});
    at::Tensor keys = parts[1];
    at::Tensor values = parts[2];
    if (cache.keys.defined()) {
      cache.keys.narrow(2, start, count).copy_(keys);
      cache.values.narrow(2, start, count).copy_(values);
      keys = cache.keys.narrow(2, 0, start + count);
      values = cache.values.narrow(2, 0, start + count);
    }
    at::Tensor scores = at::matmul(parts[0], keys.transpose(2, 3))
                            .div(std::sqrt(static_cast<double>(shape.head_width)));
    if (count > 1) {
      const at::Tensor later = at::ones({count, count}, options_.dtype(at::kBool)).triu(1);
      scores = scores.masked_fill(later, -std::numeric_limits<double>::infinity());
    }
    return at::matmul(at::softmax(scores, -1), values)
        .transpose(1, 2)
        .reshape({batch * count, shape.attention_width()});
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

}  // namespace

std::unique_ptr<Operators> PlainOperators(const at::TensorOptions& options) {
  return std::make_unique<Plain>(options);
}

}  // namespace ridgeline
