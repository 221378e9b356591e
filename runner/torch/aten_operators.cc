#include <ATen/ops/_addmm_activation.h>
#include <ATen/ops/add.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/argmax.h>
#include <ATen/ops/bincount.h>
#include <ATen/ops/bmm.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softmax.h>
#include <ATen/ops/zeros.h>

#include "runner/torch/aten_attention.h"
#include "runner/torch/operators.h"

namespace ridgeline {
namespace {

at::Tensor ProductOf(const at::Tensor& x, const Linear& linear) {
  if (linear.product)
    return linear.bias.defined() ? linear.product(x).add(linear.bias) : linear.product(x);
  return linear.bias.defined() ? at::addmm(linear.bias, x, linear.weight)
                               : at::mm(x, linear.weight);
}

at::Tensor Gated(const at::Tensor& product) {
  const std::vector<at::Tensor> halves = product.chunk(2, -1);
  return at::silu(halves[0]).mul(halves[1]);
}

// Writes the choice, and gives the shares: [rows, active_experts].
at::Tensor ChooseExperts(const Mixture& mixture, const Architecture& shape) {
  auto [shares, chosen] = at::softmax(mixture.scores, 1, at::kFloat).topk(shape.active_experts, 1);
  mixture.chosen.copy_(chosen);
  if (shape.renormalizes) shares = shares.div(shares.sum(1, /*keepdim=*/true));
  return shares.to(mixture.x.scalar_type());
}

// `outputs` is [rows × active_experts, width].
at::Tensor AddInShares(const at::Tensor& outputs, const at::Tensor& shares, const Mixture& mixture,
                       const Architecture& shape) {
  const at::Tensor mixed =
      at::bmm(shares.unsqueeze(1), outputs.view({shares.size(0), shares.size(1), -1}));
  return at::add(mixture.hidden, mixed.squeeze(1), shape.residual_scale);
}

class Plain : public Operators {
 public:
  Plain(const at::TensorOptions& options, bool fuses_attention)
      : options_(options), fuses_attention_(fuses_attention) {}

  bool UsesWorkspace() const override { return false; }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return at::zeros(sizes, options_); }

  Linear PrepareLinear(const HostLinear& host) override {
    return {Copy(host.weight), Copy(host.bias), host.weight.size(0), host.weight.size(1),
            host.epilogue};
  }

  Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) override {
    return {Copy(weight), Copy(bias), epsilon};
  }

  at::Tensor PrepareAngles(const at::Tensor& table) override { return AtenAngles(table, options_); }

  at::Tensor Embed(const at::Tensor& tokens, const Table& table, double scale,
                   const at::Tensor& positions, at::Tensor) override {
    at::Tensor rows = at::embedding(table.rows, tokens);
    if (scale != 1) rows = rows.mul(scale);
    return (positions.defined() ? at::add(rows, positions) : rows).flatten(0, 1);
  }

  at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor) override {
    return norm.bias.defined()
               ? at::layer_norm(x, {x.size(1)}, norm.weight, norm.bias, norm.epsilon)
               : at::rms_norm(x, {x.size(1)}, norm.weight, norm.epsilon);
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, at::Tensor into) override {
    return MultiplyInSteps(x, linear, into);
  }

  at::Tensor Rotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                    const Norm& of_queries, const Norm& of_keys) override {
    return AtenRotate(std::move(qkv), shape, angles, of_queries, of_keys);
  }

  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor) override {
    const at::ScalarType type = (cache.keys.defined() ? cache.keys : qkv).scalar_type();
    return (fuses_attention_ ? AttendFused : AttendInSteps)(qkv.to(type), shape, positions, cache)
        .to(qkv.scalar_type());
  }

  // Each expert in turn, on the rows that chose it.
  at::Tensor MixExperts(const Mixture& mixture, const Experts& experts,
                        const Architecture& shape) override {
    const at::Tensor shares = ChooseExperts(mixture, shape);
    const at::Tensor visits = mixture.chosen.view(-1);
    const at::Tensor order = visits.argsort();
    const at::Tensor counts = at::bincount(visits.cpu(), {}, shape.experts);
    const at::Tensor inputs = mixture.x.index_select(0, order.div(shape.active_experts, "floor"));
    at::Tensor outputs = at::empty(inputs.sizes(), options_);
    for (int64_t expert = 0, first = 0; expert < shape.experts; ++expert) {
      const int64_t count = counts.const_data_ptr<int64_t>()[expert];
      if (count == 0) continue;
      const at::Tensor inner = Multiply(inputs.narrow(0, first, count), experts.up[expert], {});
      outputs.index_copy_(0, order.narrow(0, first, count),
                          Multiply(inner, experts.down[expert], {}).to(outputs.scalar_type()));
      first += count;
    }
    return AddInShares(outputs, shares, mixture, shape);
  }

  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    return tokens.copy_(at::argmax(logits, 1));
  }

 protected:
  at::Tensor Copy(const at::Tensor& tensor) const {
    return tensor.defined() ? tensor.to(options_, /*non_blocking=*/false, /*copy=*/true) : tensor;
  }

  at::TensorOptions options_;

 private:
  bool fuses_attention_;
};

class Fused : public Plain {
 public:
  Fused(const at::TensorOptions& options, const Fusions& fusions)
      : Plain(options, /*fuses_attention=*/true), fusions_(fusions) {}

  at::Tensor AllocateCache(at::IntArrayRef sizes) override {
    return at::zeros(sizes, fusions_.cache_type ? options_.dtype(fusions_.cache_type) : options_);
  }

  // The head is padded, because tensor cores shun a row of 50,257 numbers.
  Linear PrepareLinear(const HostLinear& host) override {
    const int64_t unit = host.epilogue == Epilogue::kLogits ? 64 : 1;
    return StoreIn(Allocate({(host.weight.size(1) + unit - 1) / unit * unit, host.weight.size(0)}),
                   host);
  }

  Experts PrepareExperts(int64_t count, const ExpertReader& read) override {
    Experts experts;
    for (int64_t expert = 0; expert < count; ++expert) {
      const auto [up, down] = read(expert);
      if (expert == 0) {
        experts.stacked_up = Allocate({count, up.weight.size(1), up.weight.size(0)});
        experts.stacked_down = Allocate({count, down.weight.size(1), down.weight.size(0)});
      }
      experts.up.push_back(StoreIn(experts.stacked_up[expert], up));
      experts.down.push_back(StoreIn(experts.stacked_down[expert], down));
    }
    return experts;
  }

  // They outlive a captured graph's own memory, which the next graph reuses.
  at::Tensor AllocateLogits(int64_t rows, const Linear& head) override {
    return Allocate({rows, head.product ? head.out : head.weight.size(1)});
  }

  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, at::Tensor into) override {
    if (linear.product) {
      const at::Tensor result = MultiplyInSteps(x, linear, into);
      return linear.epilogue == Epilogue::kLogits ? into.copy_(result) : result;
    }
    switch (linear.epilogue) {
      case Epilogue::kLogits:
        return at::mm_out(into, x, linear.weight).narrow(1, 0, linear.out);
      case Epilogue::kGelu: {
        if (fusions_.gelu && linear.bias.defined())
          return at::_addmm_activation(linear.bias, x, linear.weight, 1, 1, /*use_gelu=*/true);
        at::Tensor product = ProductOf(x, linear);
        return at::gelu_(product, "tanh");
      }
      case Epilogue::kAddResidual:
        return linear.bias.defined() ? into.add_(ProductOf(x, linear), linear.residual_scale)
                                     : into.addmm_(x, linear.weight, 1, linear.residual_scale);
      case Epilogue::kNone:
      case Epilogue::kGatedSilu:
        break;
    }
    return MultiplyInSteps(x, linear, into);
  }

  // For one position, a matrix for each head of `qkv`, so that a layer turns them in one launch.
  at::Tensor AnglesAt(const at::Tensor& table, const at::Tensor& index,
                      const Architecture& shape) override {
    at::Tensor angles = table.index_select(0, index);
    if (index.numel() > 1 || shape.norms_heads) return angles;
    if (!turns_.defined()) {
      const int64_t turned = shape.heads + shape.kv_heads();
      const at::Tensor identity = at::eye(shape.head_width, options_);
      turns_ = Allocate({3, turned + shape.kv_heads(), shape.head_width, shape.head_width});
      turns_[0].slice(0, 0, turned).copy_(identity);
      turns_[1].slice(0, 0, turned).copy_(identity.roll(shape.head_width / 2, 0));
      turns_[2].slice(0, turned).copy_(identity);
    }
    return at::addcmul(turns_[2], turns_[0], angles[0][0]).addcmul_(turns_[1], angles[0][1]);
  }

  at::Tensor Rotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                    const Norm& of_queries, const Norm& of_keys) override {
    if (angles.dim() != 3) return Plain::Rotate(qkv, shape, angles, of_queries, of_keys);
    const auto by_head = [&](const at::Tensor& rows) {
      return rows.view({rows.size(0), -1, shape.head_width}).transpose(0, 1);
    };
    at::Tensor turned = at::empty_like(qkv);
    at::Tensor heads = by_head(turned);
    at::bmm_out(heads, by_head(qkv), angles);
    return turned;
  }

  bool WaitsForRouter(int64_t rows, const Architecture& shape) const override {
    return rows * shape.active_experts > std::min<int64_t>(shape.experts, kMostGathered);
  }

  // For a few rows it gathers the chosen matrices. That moves them three times, but with no wait
  // and in a handful of launches.
  at::Tensor MixExperts(const Mixture& mixture, const Experts& experts,
                        const Architecture& shape) override {
    if (!experts.stacked_up.defined() || WaitsForRouter(mixture.x.size(0), shape))
      return Plain::MixExperts(mixture, experts, shape);
    const at::Tensor shares = ChooseExperts(mixture, shape);
    const at::Tensor visits = mixture.chosen.view(-1);
    const at::Tensor up =
        experts.stacked_up.index_select(0, visits).view({shares.size(0), -1, shape.width});
    const at::Tensor inner =
        Gated(at::bmm(mixture.x.unsqueeze(1), up.transpose(1, 2)).view({visits.size(0), 1, -1}));
    const at::Tensor outputs =
        at::bmm(inner, experts.stacked_down.index_select(0, visits).transpose(1, 2));
    return AddInShares(outputs, shares, mixture, shape);
  }

  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    return at::argmax_out(tokens, logits, 1);
  }

 private:
  static constexpr int64_t kMostGathered = 32;

  // As [out, in], the layout that BLAS libraries are fastest with.
  Linear StoreIn(const at::Tensor& stored, const HostLinear& host) const {
    stored.narrow(0, 0, host.weight.size(1)).copy_(host.weight.t());
    return {stored.t(), Copy(host.bias), host.weight.size(0), host.weight.size(1), host.epilogue};
  }

  Fusions fusions_;
  at::Tensor turns_;  // What the cosines multiply, what the sines do, and what keeps the values.
};

}  // namespace

std::unique_ptr<Operators> PlainOperators(const at::TensorOptions& options, bool fuses_attention) {
  return std::make_unique<Plain>(options, fuses_attention);
}

std::unique_ptr<Operators> FusedOperators(const at::TensorOptions& options,
                                          const Fusions& fusions) {
  return std::make_unique<Fused>(options, fusions);
}

at::Tensor MultiplyInSteps(const at::Tensor& x, const Linear& linear, const at::Tensor& residual) {
  at::Tensor product = ProductOf(x, linear);
  switch (linear.epilogue) {
    case Epilogue::kGelu:
      return at::gelu(product, "tanh");
    case Epilogue::kGatedSilu:
      return Gated(product);
    case Epilogue::kAddResidual:
      return at::add(residual, product, linear.residual_scale);
    case Epilogue::kNone:
    case Epilogue::kLogits:
      break;
  }
  return product;
}

}  // namespace ridgeline
