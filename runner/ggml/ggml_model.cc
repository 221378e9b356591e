#include "runner/ggml/ggml_model.h"
#include "model/rotary.h"
#include "runner/ggml/sequence_group.h"

#include <deque>
#include <set>

namespace ridgeline {
namespace {

// Whatever holds device memory.
class Holder {
 public:
  Holder() { all.insert(this); }
  Holder(const Holder&) = delete;
  virtual ~Holder() { all.erase(this); }
  virtual int64_t bytes() const = 0;

  static inline std::set<const Holder*> all;
};

class GgmlBatch : public Batch, public Holder {
 public:
  GgmlBatch(const VulkanDevice& device, const GgmlWeights& weights, Kernels kernels,
            const Work& work)
      : shared_{device, weights, kernels, work} {
    // A shader's own sines are too coarse for fp32 at late positions.
    if (weights.shape.rotates() && (kernels == Kernels::kPlain || !device.rounds_to_fp16()))
      shared_.angles = RotaryTable(weights.shape, work.positions());
    for (int64_t first = 0; first < work.batch_size; first += shared_.cuts.sequences)
      groups_.emplace_back(shared_, first);
  }

  void SetTokens(int64_t position, std::span<const Token> tokens) override {
    for (SequenceGroup& group : groups_) group.SetTokens(position, tokens);
  }

  void Extend(int64_t count) override {
    for (SequenceGroup& group : groups_) group.Extend(length_, count);
    length_ += count;
  }

  std::vector<Token> ExtendAndChoose(int64_t count) override {
    std::vector<Token> choices(shared_.work.batch_size * count);
    for (SequenceGroup& group : groups_) group.Extend(length_, count, choices);
    length_ += count;
    return choices;
  }

  void Rewind(int64_t length) override { length_ = length; }

  // The pass has chosen already, which saves a second trip to the device.
  void ChooseTokens() override {
    for (SequenceGroup& group : groups_) group.TakeChoice(length_);
  }

  std::vector<Token> ReadTokens(int64_t position, int64_t count) override {
    std::vector<Token> tokens(shared_.work.batch_size * count);
    for (const SequenceGroup& group : groups_) group.ReadTokens(position, tokens);
    return tokens;
  }

  std::vector<float> ReadLogits(int64_t row, int64_t position) override {
    return groups_[row / shared_.cuts.sequences].ReadLogits(row, position);
  }

  // Every pass waits for the device.
  void Synchronize() override {}
  void TraceInto(std::vector<Span>* spans) override { shared_.spans = spans; }
  void LogExpertsInto(Routing* experts) override { shared_.experts = experts; }
  bool NeedsRehearsal() const override { return true; }

  int64_t bytes() const override {
    int64_t total = 0;
    for (const SequenceGroup& group : groups_) total += group.bytes();
    return total;
  }

 private:
  SequenceGroup::Shared shared_;
  std::deque<SequenceGroup> groups_;
  int64_t length_ = 0;
};

class GgmlModel : public Model, public Holder {
 public:
  GgmlModel(const VulkanDevice& device, const TensorSource& weights, const Formats& formats,
            Kernels kernels)
      : device_(device), weights_(device, weights, formats), kernels_(kernels) {}

  std::unique_ptr<Batch> NewBatch(const Work& c) override {
    return std::make_unique<GgmlBatch>(device_, weights_, kernels_, c);
  }

  std::map<std::string, double> Conditions() const override {
    return {{"max_submit_flops", device_.max_submit_flops()}};
  }

  int64_t bytes() const override { return weights_.bytes(); }

 private:
  const VulkanDevice& device_;
  GgmlWeights weights_;
  Kernels kernels_;
};

}  // namespace

int64_t GgmlBytesHeld() {
  int64_t total = 0;
  for (const Holder* holder : Holder::all) total += holder->bytes();
  return total;
}

std::unique_ptr<Model> NewGgmlModel(const VulkanDevice& device, const TensorSource& weights,
                                    const Formats& formats, Kernels kernels) {
  return std::make_unique<GgmlModel>(device, weights, formats, kernels);
}

}  // namespace ridgeline
