#include "runner/sdk/late_gate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "measure/quantization.h"
#include "measure/work_cost.h"
#include "model/error.h"
#include "model/reference.h"
#include "model/text/prompts.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/quantizer.h"

namespace ridgeline {
namespace {

// Up to this length every position is compared. Beyond it, about as many are.
constexpr int64_t kMostPositions = 1024;

Architecture SmallModelLike(Architecture model, int64_t context, bool windowed) {
  // Whole groups of inputs wherever the real model has them, as int8 needs on some devices.
  const int64_t kv_heads =
      std::max<int64_t>(kInt8Group / std::gcd(kInt8Group, model.head_width), 2);
  model.heads = std::min(kv_heads, model.kv_heads()) * model.heads_per_kv_head;
  model.layers = 1;
  model.width = model.mlp_width = 64;
  model.vocab = 128;
  model.context = context;
  model.windowed_layers.assign(windowed ? 1 : 0, 0);
  model.experts = 0;
  model.dense_layers.clear();
  model.embedding_scale = model.residual_scale = 1;
  // Attention falls on a few keys. Spread over hundreds, it would average out to so little that a
  // narrow precision's tolerance could hide its loss.
  model.attention_scale = 2.5 / std::sqrt(static_cast<double>(model.head_width));
  return model;
}

class LateComparison {
 public:
  LateComparison(const TensorSource& weights, const Work& c, Formats formats)
      : case_(c), formats_(std::move(formats)), shape_(weights.architecture()) {
    // An odd stride meets every place within a kernel's tiles.
    const int64_t stride = (shape_.context - 1) / kMostPositions | 1;
    for (int64_t at = 0; at < shape_.context; ++at) {
      const bool at_an_end = at + 1 == c.prompt_end() || at + 1 == shape_.context;
      if (at % stride == 0 || at_an_end) positions_.push_back(at);
    }
    tokens_ = SyntheticPrompts(nullptr, shape_.vocab, sequences(), shape_.context);
    expected_ = ReferenceLogits(weights, tokens_, shape_.context, {.positions = positions_});
  }

  void Forward(Model& model) const {
    const auto batch = Start(model, {Phase::kForward, case_.prompt_end(), case_.batch_size});
    for (int64_t at = 0; at < case_.prompt_end(); ++at) Compare(*batch, at, at);
  }

  void PrefillAndStep(Model& model) const {
    Work work = case_;
    work.new_tokens = shape_.context - work.prompt_end();
    const auto batch = Start(model, work);
    Compare(*batch, 0, work.prompt_end() - 1);
    for (int64_t at = work.prompt_end(); at < shape_.context; ++at) {
      batch->SetTokens(at, TokensOfRows(at, 1));
      TraitsOf(work.phase).makes_tokens ? batch->Step() : batch->Extend(1);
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

  std::unique_ptr<Batch> Start(Model& model, const Work& work) const {
    std::unique_ptr<Batch> batch = StartBatch(model, work, TokensOfRows(0, work.prompt_end()));
    batch->Extend(work.sequence_length);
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
      CheckLogitError(distance.relative(), formats_,
                      Concat("a small model's error at position ", position));
    }
  }

  Work case_;
  Formats formats_;
  Architecture shape_;
  std::vector<int64_t> positions_;  // Those that are compared, in order. The last is among them.
  std::vector<Token> tokens_;       // [sequences, context]
  std::vector<float> expected_;     // [sequences, positions, vocab]
};

}  // namespace

void CheckLatePositions(const ModelLoader& load, const Architecture& shape, const Work& c,
                        const Formats& formats) {
  if (c.positions() <= kGateLength) return;
  const bool caches = c.phase != Phase::kForward;
  // Only a step shows what a prefill has left in the cache.
  const int64_t steps = caches ? std::max<int64_t>(c.new_tokens, 1) : 0;
  const int64_t windowed_layers = std::ssize(shape.windowed_layers);
  for (const bool windowed : {false, true}) {
    if (windowed_layers == (windowed ? 0 : shape.layers)) continue;
    const auto weights =
        InPrecision(SeededTensors(SmallModelLike(shape, c.prompt_end() + steps, windowed), 1),
                    formats.precision);
    const LateComparison comparison(*weights, c, formats);
    const std::unique_ptr<Model> model = load(*weights);
    // A prefill runs the same attention, but gives logits for its last position alone.
    comparison.Forward(*model);
    if (caches) comparison.PrefillAndStep(*model);
  }
}

}  // namespace ridgeline
