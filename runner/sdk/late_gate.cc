#include "runner/sdk/late_gate.h"

#include <algorithm>
#include <numeric>

#include "measure/quantization.h"
#include "measure/work_cost.h"
#include "model/error.h"
#include "model/reference.h"
#include "model/text/prompts.h"
#include "runner/sdk/gate.h"

namespace ridgeline {
namespace {

// Up to this length every position is compared. Beyond it, about as many are.
constexpr int64_t kMostPositions = 1024;

// Seeded weights whose attention falls on a few keys. Spread over hundreds, it would average out to
// so little that a narrow precision's tolerance could hide its loss.
class SharpWeights : public Weights {
 public:
  explicit SharpWeights(const Architecture& shape) : plain_(RandomWeights(shape, 1)) {}

  const Config& config() const override { return plain_->config(); }
  std::vector<float> Read(const std::string& name) const override {
    std::vector<float> values = plain_->Read(name);
    if (name.ends_with("c_attn.weight"))
      std::ranges::for_each(values, [](float& value) { value *= 1.5F; });
    return values;
  }

 private:
  std::unique_ptr<Weights> plain_;
};

Architecture SmallShapeLike(const Architecture& shape, int64_t context) {
  // Whole groups of inputs wherever the real model has them, as int8 needs on some devices.
  const int64_t heads = std::max<int64_t>(kInt8Group / std::gcd(kInt8Group, shape.head_width), 2);
  return {.layers = 1,
          .width = 64,
          .heads = std::min(heads, shape.heads),
          .head_width = shape.head_width,
          .mlp_width = 64,
          .vocab = 128,
          .context = context};
}

class LateComparison {
 public:
  LateComparison(const Weights& weights, const Work& c, Precision precision)
      : case_(c), precision_(precision), shape_(weights.config().shape) {
    // An odd stride meets every place within a kernel's tiles.
    const int64_t stride = (shape_.context - 1) / kMostPositions | 1;
    for (int64_t at = 0; at < shape_.context; ++at) {
      const bool at_an_end = at + 1 == c.sequence_length || at + 1 == shape_.context;
      if (at % stride == 0 || at_an_end) positions_.push_back(at);
    }
    tokens_ = SyntheticPrompts(nullptr, shape_.vocab, sequences(), shape_.context);
    expected_ = ReferenceLogitsAt(weights, tokens_, shape_.context, positions_);
  }

  void Forward(Model& model) const {
    const std::unique_ptr<Batch> batch = Start(model, Phase::kForward, 0);
    batch->Forward();
    for (int64_t at = 0; at < case_.sequence_length; ++at) Compare(*batch, at, at);
  }

  void PrefillAndStep(Model& model) const {
    const std::unique_ptr<Batch> batch =
        Start(model, case_.phase, shape_.context - case_.sequence_length);
    batch->Prefill();
    Compare(*batch, 0, case_.sequence_length - 1);
    for (int64_t at = case_.sequence_length; at < shape_.context; ++at) {
      batch->SetNextTokens(TokensOfRows(at, 1));
      batch->Step();
      Compare(*batch, 0, at);
    }
  }

 private:
  // The last row has a sequence of its own, and all others share one.
  int64_t sequences() const { return std::min<int64_t>(case_.batch_size, 2); }

  std::vector<Token> TokensOfRows(int64_t first, int64_t count) const {
    std::vector<Token> tokens;
    for (int64_t row = 0; row < case_.batch_size; ++row) {
      const int64_t sequence = row + 1 == case_.batch_size ? sequences() - 1 : 0;
      std::copy_n(&tokens_[sequence * shape_.context + first], count, std::back_inserter(tokens));
    }
    return tokens;
  }

  std::unique_ptr<Batch> Start(Model& model, Phase phase, int64_t new_tokens) const {
    std::unique_ptr<Batch> batch =
        model.NewBatch({phase, case_.sequence_length, case_.batch_size, new_tokens});
    batch->SetPrompts(TokensOfRows(0, case_.sequence_length));
    return batch;
  }

  void Compare(Batch& batch, int64_t logits_at, int64_t position) const {
    const auto found = std::ranges::lower_bound(positions_, position);
    if (*found != position) return;
    for (int64_t sequence = 0; sequence < sequences(); ++sequence) {
      const int64_t index = sequence * std::ssize(positions_) + (found - positions_.begin());
      LogitDistance distance;
      distance.Add(batch.ReadLogits(sequence * (case_.batch_size - 1), logits_at),
                   std::span(expected_).subspan(index * shape_.vocab, shape_.vocab));
      CheckLogitError(distance.relative(), precision_,
                      Concat("a small model's error at position ", position));
    }
  }

  Work case_;
  Precision precision_;
  Architecture shape_;
  std::vector<int64_t> positions_;  // Those that are compared, in order. The last is among them.
  std::vector<Token> tokens_;       // [sequences, context]
  std::vector<float> expected_;     // [sequences, positions, vocab]
};

}  // namespace

void CheckLatePositions(const ModelLoader& load, const Architecture& shape, const Work& c,
                        Precision precision) {
  if (c.sequence_length + c.new_tokens <= kGateLength) return;
  const bool caches = c.phase != Phase::kForward;
  // Only a step shows what a prefill has left in the cache.
  const int64_t steps = caches ? std::max<int64_t>(c.new_tokens, 1) : 0;
  const SharpWeights weights(SmallShapeLike(shape, c.sequence_length + steps));
  const LateComparison comparison(weights, c, precision);
  const std::unique_ptr<Model> model = load(weights);
  // A prefill runs the same attention, but gives logits for its last position alone.
  comparison.Forward(*model);
  if (caches) comparison.PrefillAndStep(*model);
}

}  // namespace ridgeline
