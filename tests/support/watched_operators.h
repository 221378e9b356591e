#pragma once

#include <functional>
#include <set>

#include "model/costs.h"
#include "runner/torch/operators.h"

namespace ridgeline {

// One call of a real kernel, with the work that its tensors show.
struct Launched {
  Operator op;
  at::Tensor result;
  double flops = 0;
  double numbers = 0;
};

// The real kernels, with a look at each call afterwards, which may change its result.
class WatchedOperators : public Operators {
 public:
  WatchedOperators(std::unique_ptr<Operators> real, std::function<void(const Launched&)> watch)
      : real_(std::move(real)), watch_(std::move(watch)) {}

  bool UsesWorkspace() const override { return real_->UsesWorkspace(); }
  at::Tensor Allocate(at::IntArrayRef sizes) override { return real_->Allocate(sizes); }
  at::Tensor AllocateCache(at::IntArrayRef sizes) override { return real_->AllocateCache(sizes); }
  bool KeepsEncodings() const override { return real_->KeepsEncodings(); }
  Linear PrepareLinear(const HostLinear& host) override { return real_->PrepareLinear(host); }
  Norm PrepareNorm(const at::Tensor& weight, const at::Tensor& bias, double epsilon) override {
    return real_->PrepareNorm(weight, bias, epsilon);
  }
  at::Tensor PrepareAngles(const at::Tensor& table) override { return real_->PrepareAngles(table); }

  at::Tensor Embed(const at::Tensor& tokens, const Table& table, double scale,
                   const at::Tensor& positions, at::Tensor into) override {
    return Seen(Operator::kEmbed, real_->Embed(tokens, table, scale, positions, into), 0,
                tokens.numel() * table.rows.size(1) + Numbers(positions));
  }
  at::Tensor Normalize(const at::Tensor& x, const Norm& norm, at::Tensor into) override {
    return Seen(Operator::kNorm, real_->Normalize(x, norm, into), 0,
                x.numel() + norm.weight.numel() + Numbers(norm.bias));
  }
  at::Tensor Multiply(const at::Tensor& x, const Linear& linear, at::Tensor into) override {
    const Operator op = ProductAfterTheLast(linear.epilogue);
    const int64_t residual = linear.epilogue == Epilogue::kAddResidual ? into.numel() : 0;
    return Seen(op, real_->Multiply(x, linear, into), 2 * x.size(0) * Numbers(linear.weight),
                x.numel() + Numbers(linear.weight) + Numbers(linear.bias) + residual);
  }
  at::Tensor Rotate(at::Tensor qkv, const Architecture& shape, const at::Tensor& angles,
                    const Norm& of_queries, const Norm& of_keys) override {
    const at::Tensor turned = real_->Rotate(qkv, shape, angles, of_queries, of_keys)
                                  .narrow(1, 0, qkv.size(1) - shape.kv_width());
    Seen(Operator::kRotary, turned, 0,
         turned.numel() + angles.size(0) * shape.head_width + Numbers(of_queries.weight) +
             Numbers(of_keys.weight));
    return qkv;
  }
  at::Tensor Attend(const at::Tensor& qkv, const Architecture& shape, const Positions& positions,
                    const LayerCache& cache, at::Tensor into) override {
    int64_t pairs = 0;
    std::set<int64_t> keys;
    for (int64_t at = positions.start; at < positions.start + positions.count; ++at) {
      for (int64_t key = at; key >= 0 && (positions.window == 0 || at - key < positions.window);
           --key, ++pairs)
        keys.insert(key);
    }
    const int64_t touched =
        cache.keys.defined() ? cache.keys.narrow(2, 0, std::ssize(keys)).numel() : 0;
    const at::Tensor result = real_->Attend(qkv, shape, positions, cache, into);
    return Seen(Operator::kAttention, result, 4 * positions.batch * pairs * result.size(1),
                qkv.numel() + 2 * touched);
  }
  at::Tensor MixExperts(const Mixture& mixture, const Experts& experts,
                        const Architecture& shape) override {
    const at::Tensor result = real_->MixExperts(mixture, experts, shape);
    int64_t flops = 0;
    int64_t read = mixture.x.numel() + mixture.scores.numel() + mixture.hidden.numel();
    std::set<int64_t> met;
    for (const int64_t expert :
         std::span(mixture.chosen.data_ptr<int64_t>(), mixture.chosen.numel())) {
      const int64_t weights =
          experts.up[expert].weight.numel() + experts.down[expert].weight.numel();
      flops += 2 * weights;
      if (met.insert(expert).second) read += weights;
    }
    return Seen(Operator::kExperts, result, flops, read);
  }
  at::Tensor Argmax(const at::Tensor& logits, at::Tensor tokens) override {
    watch_({Operator::kArgmax, logits, 0, static_cast<double>(logits.numel())});
    return real_->Argmax(logits, tokens);
  }

 private:
  static int64_t Numbers(const at::Tensor& tensor) { return tensor.defined() ? tensor.numel() : 0; }

  Operator ProductAfterTheLast(Epilogue epilogue) const {
    if (epilogue == Epilogue::kLogits) return Operator::kHead;
    if (epilogue == Epilogue::kAddResidual)
      return last_ == Operator::kAttention ? Operator::kAttentionOutput : Operator::kMlpDown;
    if (epilogue != Epilogue::kNone) return Operator::kMlpUp;
    return last_ == Operator::kAttentionOutput ? Operator::kRouter : Operator::kQkv;
  }

  at::Tensor Seen(Operator op, const at::Tensor& result, int64_t flops, int64_t read) {
    if (op != Operator::kNorm) last_ = op;
    watch_({op, result, static_cast<double>(flops), static_cast<double>(read + result.numel())});
    return result;
  }

  std::unique_ptr<Operators> real_;
  std::function<void(const Launched&)> watch_;
  Operator last_ = Operator::kEmbed;  // Norms aside.
};

}  // namespace ridgeline
