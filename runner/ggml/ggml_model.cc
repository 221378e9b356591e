#include "runner/ggml/ggml_model.h"

#include <algorithm>
#include <list>

#include "runner/ggml/pass.h"

namespace ridgeline {
namespace {

// How many sequences can go through together with no tensor or product over the device's limits.
int64_t GroupSize(const GgmlWeights& weights, const Work& c, const VulkanDevice& device) {
  const Architecture& shape = weights.config.shape;
  const int64_t length = c.sequence_length;
  const int64_t capacity = length + c.new_tokens;
  const int64_t largest = std::max(
      {length * std::max({shape.width, 3 * shape.attention_width(), shape.mlp_width}),
       shape.heads * std::max(length * length, capacity), capacity * shape.attention_width(),
       c.phase == Phase::kForward ? length * weights.head.front()->ne[1] : shape.vocab});
  const double flops = 2.0 * static_cast<double>(largest) * std::max(shape.width, shape.head_width);
  const auto in_time = static_cast<int64_t>(device.max_submit_flops() / flops);
  return std::clamp<int64_t>(std::min(device.max_tensor_bytes() / 4 / largest, in_time), 1,
                             c.batch_size);
}

// Tokens pass through the host between steps, as a few bytes; logits stay on the device.
class GgmlBatch : public Batch {
 public:
  GgmlBatch(const VulkanDevice& device, const GgmlWeights& weights, Kernels kernels, const Work& c)
      : case_(c),
        group_size_(GroupSize(weights, c, device)),
        next_tokens_(c.sequence_length + c.new_tokens + 1, std::vector<Token>(c.batch_size)) {
    for (int64_t first = 0; first < c.batch_size; first += group_size_) {
      Group& group = groups_.emplace_back(first, std::min(group_size_, c.batch_size - first));
      if (c.phase != Phase::kForward) {
        group.cache.emplace(device, weights, group.size, c.sequence_length + c.new_tokens);
      }
      Pass::Options options{.sequences = group.size,
                            .count = c.sequence_length,
                            .cache = group.cache ? &*group.cache : nullptr,
                            .chooses = ProducesTokens(c.phase),
                            .kernels = kernels};
      group.prompt.emplace(device, weights, options);
      if (c.new_tokens == 0) continue;
      options.count = 1;
      options.is_step = true;
      group.step.emplace(device, weights, options);
    }
  }

  void SetPrompts(std::span<const Token> tokens) override {
    const int64_t length = case_.sequence_length;
    for (Group& group : groups_) {
      group.prompt->SetTokens(tokens.subspan(group.first * length, group.size * length));
    }
  }

  void Forward() override { Prefill(); }

  void Prefill() override {
    for (Group& group : groups_) Run(group, *group.prompt);
    length_ = case_.sequence_length;
  }

  // The pass has chosen already, which saves a second trip to the device.
  void ChooseTokens() override {
    for (const Group& group : groups_) group.latest->ReadChoices(NextTokensOf(group));
  }

  void SetNextTokens(std::span<const Token> tokens) override {
    std::ranges::copy(tokens, next_tokens_[length_].begin());
  }

  void Step() override {
    for (Group& group : groups_) {
      group.step->SetTokens(NextTokensOf(group));
      group.step->SetStart(length_);
      Run(group, *group.step);
    }
    ++length_;
  }

  void Rewind(int64_t length) override { length_ = length; }

  std::vector<Token> ReadNewTokens(int64_t count) override {
    std::vector<Token> tokens(case_.batch_size * count);
    for (int64_t i = 0; i < std::ssize(tokens); ++i) {
      tokens[i] = next_tokens_[case_.sequence_length + i % count][i / count];
    }
    return tokens;
  }

  std::vector<float> ReadLogits(int64_t row, int64_t position) override {
    const int64_t positions = case_.phase == Phase::kForward ? case_.sequence_length : 1;
    return std::next(groups_.begin(), row / group_size_)
        ->latest->ReadLogits(row % group_size_ * positions + position);
  }

  // Every pass waits for the device.
  void Synchronize() override {}

  void TraceInto(std::vector<Span>* spans) override { spans_ = spans; }
  bool NeedsRehearsal() const override { return true; }

  int64_t bytes() const {
    int64_t total = 0;
    for (const Group& group : groups_) {
      total += group.prompt->bytes() + (group.step ? group.step->bytes() : 0) +
               (group.cache ? group.cache->store.bytes() : 0);
    }
    return total;
  }

 private:
  struct Group {
    int64_t first;
    int64_t size;
    std::optional<KvCache> cache;
    std::optional<Pass> prompt;
    std::optional<Pass> step;
    const Pass* latest = nullptr;
  };

  std::span<Token> NextTokensOf(const Group& group) {
    return std::span(next_tokens_[length_]).subspan(group.first, group.size);
  }

  void Run(Group& group, const Pass& pass) {
    spans_ != nullptr ? pass.program().Trace(*spans_) : pass.program().Run();
    group.latest = &pass;
  }

  Work case_;
  int64_t group_size_;
  std::list<Group> groups_;
  std::vector<std::vector<Token>> next_tokens_;  // [position][sequence]
  int64_t length_ = 0;                           // Positions in the cache.
  std::vector<Span>* spans_ = nullptr;
};

class GgmlModel : public Model {
 public:
  GgmlModel(const VulkanDevice& device, const Weights& weights, ggml_type type, Kernels kernels)
      : device_(device), weights_(device, weights, type), kernels_(kernels) {}

  std::unique_ptr<Batch> NewBatch(const Work& c) override {
    auto batch = std::make_unique<GgmlBatch>(device_, weights_, kernels_, c);
    batch_bytes_ = batch->bytes();
    return batch;
  }

  // A batch has all of its buffers from the start.
  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    return weights_.bytes() + batch_bytes_;
  }

 private:
  const VulkanDevice& device_;
  GgmlWeights weights_;
  Kernels kernels_;
  int64_t batch_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Model> NewGgmlModel(const VulkanDevice& device, const Weights& weights,
                                    Precision precision, Kernels kernels) {
  return std::make_unique<GgmlModel>(device, weights, MatrixType(precision), kernels);
}

}  // namespace ridgeline
