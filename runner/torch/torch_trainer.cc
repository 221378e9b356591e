#include "runner/torch/torch_trainer.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/_amp_update_scale.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>

#include "runner/torch/graph.h"
#include "runner/torch/host_tensors.h"
#include "runner/torch/torch_errors.h"

namespace ridgeline {
namespace {

// As torch.autocast: products round their fp32 operands to `type`.
class Autocast {
 public:
  Autocast(at::DeviceType device, at::ScalarType type) : device_(device) {
    if (type == at::kFloat) return;
    at::autocast::set_autocast_dtype(device, type);
    at::autocast::set_autocast_enabled(device, true);
  }
  Autocast(const Autocast&) = delete;
  ~Autocast() {
    at::autocast::set_autocast_enabled(device_, false);
    at::autocast::clear_cache();
  }

 private:
  at::DeviceType device_;
};

// The optimizer walks through memory, and a matrix may lie transposed.
at::Tensor InMemoryOrder(const at::Tensor& parameter, const at::Tensor& like_it) {
  return (parameter.is_contiguous() ? like_it : like_it.t()).detach();
}

class TorchTrainer : public Trainer {
 public:
  TorchTrainer(const TensorSource& weights, const Setup& setup, at::Device device,
               Processor& processor)
      : graph_(weights, PlainOperators(at::TensorOptions(device).dtype(at::kFloat),
                                       setup.kernels == Kernels::kTuned)),
        processor_(processor),
        type_(ActivationType(setup.precision)),
        parameters_(graph_.MakeTrainable()),
        steps_(at::zeros({}, device)),
        overflowed_(at::zeros({}, device)),
        scale_(at::zeros({}, device).fill_(type_ == at::kHalf ? 65536 : 1)),
        good_steps_(at::zeros({}, at::TensorOptions(device).dtype(at::kInt))) {
    for (const at::Tensor& parameter : parameters_) {
      weights_.push_back(InMemoryOrder(parameter, parameter));
      means_.push_back(at::zeros_like(weights_.back()));
      squares_.push_back(at::zeros_like(weights_.back()));
    }
  }

  void SetTokens(std::span<const Token> tokens, int64_t sequences) override {
    CallWithAutograd([&] {
      tokens_ = HostTensor(tokens).view({sequences, -1}).to(graph_.device(), at::kLong);
      constexpr int64_t kIgnored = -100;
      targets_ = at::constant_pad_nd(tokens_.slice(1, 1), {0, 1}, kIgnored).flatten();
      memory_ = graph_.NewMemory(sequences, tokens_.size(1), /*caches=*/false);
      workspace_ =
          graph_.NewWorkspace(sequences, tokens_.size(1), ridgeline::Logits::kAllPositions);
    });
  }

  std::vector<float> Logits() override {
    return CallWithAutograd([&] { return ToVector<float>(Forward().detach()); });
  }

  void Step() override {
    CallWithAutograd([&] {
      gradients_.clear();
      for (const at::Tensor& parameter : parameters_) parameter.mutable_grad().reset();
      const at::Tensor loss = at::cross_entropy_loss(Forward(), targets_);
      (type_ == at::kHalf ? loss.mul(scale_) : loss).backward();
      loss_ = loss.detach();
      Update();
      processor_.Synchronize();
    });
  }

  protocol::Trained LatestStep() override {
    return CallWithAutograd([&] {
      double squares = 0;
      for (const at::Tensor& gradient : gradients_)
        squares += gradient.square().sum().item<double>();
      return protocol::Trained{loss_.item<double>(), std::sqrt(squares),
                               overflowed_.item<double>() != 0};
    });
  }

 private:
  at::Tensor Forward() const {
    const Autocast mixed(graph_.device().type(), type_);
    const at::Tensor logits =
        graph_.Run(tokens_, 0, memory_, ridgeline::Logits::kAllPositions, workspace_)
            .to(at::kFloat);
    const double scale = graph_.architecture().logit_scale;
    return scale == 1 ? logits : logits.mul(scale);
  }

  void Update() {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      const at::Tensor& gradient = parameters_[i].grad();  // An unchosen expert has none.
      gradients_.push_back(gradient.defined() ? InMemoryOrder(parameters_[i], gradient).contiguous()
                                              : at::zeros_like(weights_[i]));
    }
    // As torch.amp.GradScaler: a step whose gradients overflow is skipped, and halves the scale.
    if (type_ == at::kHalf) {
      at::_amp_foreach_non_finite_check_and_unscale_(gradients_, overflowed_.zero_(),
                                                     scale_.reciprocal());
      at::_amp_update_scale_(scale_, good_steps_, overflowed_, 2, 0.5, 2000);
    }
    steps_.add_(1).sub_(overflowed_);
    at::_fused_adamw_(weights_, gradients_, means_, squares_, {},
                      std::vector(weights_.size(), steps_), kLearningRate, /*beta1=*/0.9,
                      /*beta2=*/0.999, /*weight_decay=*/0.01, /*eps=*/1e-8,
                      /*amsgrad=*/false, /*maximize=*/false, /*grad_scale=*/{}, overflowed_);
  }

  Graph graph_;
  Processor& processor_;
  at::ScalarType type_;
  std::vector<at::Tensor> parameters_;
  // One for each of those, in memory's order.
  std::vector<at::Tensor> weights_;
  std::vector<at::Tensor> gradients_;
  std::vector<at::Tensor> means_;
  std::vector<at::Tensor> squares_;
  at::Tensor steps_;
  at::Tensor overflowed_;
  at::Tensor scale_;  // Of the loss.
  at::Tensor good_steps_;
  at::Tensor tokens_;
  at::Tensor targets_;
  Memory memory_;
  Workspace workspace_;
  at::Tensor loss_;
};

}  // namespace

std::unique_ptr<Trainer> NewTorchTrainer(const TensorSource& weights, const Setup& setup,
                                         c10::Device device, Processor& processor) {
  return CallWithAutograd([&] {
    processor.ReleaseMemory();
    return std::make_unique<TorchTrainer>(weights, setup, device, processor);
  });
}

}  // namespace ridgeline
