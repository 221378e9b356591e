#include "runner/ggml/sequence_group.h"

#include <algorithm>

#include "measure/work_cost.h"

namespace ridgeline {

Cuts CutsFor(const GgmlWeights& weights, const Work& work, const VulkanDevice& device) {
  const Architecture& shape = weights.shape;
  const int64_t keys = KeysToRead(work.positions());
  const int64_t expanded =
      shape.up_products() * std::max(shape.mlp_width, shape.active_experts * shape.expert_width);
  const int64_t of_a_position = std::max(
      {shape.width * std::max<int64_t>(shape.active_experts, 1), shape.qkv_width(), expanded,
       shape.heads * keys, work.phase == Phase::kForward ? weights.head.front()->ne[1] : 0});
  // One product runs at the full rate, and so may be as large as eight submissions.
  const double in_time =
      4 * device.max_submit_flops() / static_cast<double>(std::max(shape.width, shape.head_width));
  const int64_t most = std::min(device.max_tensor_bytes() / 4, static_cast<int64_t>(in_time));
  const int64_t positions = std::clamp<int64_t>(most / of_a_position, 1, kMostQueriesAtOnce);
  const int64_t of_a_sequence = std::max({std::min(positions, work.prompt_end()) * of_a_position,
                                          keys * shape.kv_width(), shape.vocab});
  return {std::clamp<int64_t>(most / of_a_sequence, 1, work.batch_size), positions};
}

template <typename Visit>
void SequenceGroup::ForEachPass(int64_t start, int64_t count, const Visit& visit) const {
  // The passes of one long prompt all read as many keys, and so share their graph and its memory.
  const int64_t keys = cache_ ? KeysToRead(start + count) : count;
  for (int64_t at = start; at < start + count; at += shared_.cuts.positions)
    visit(Kind{keys, std::min(shared_.cuts.positions, start + count - at)}, at);
}

SequenceGroup::SequenceGroup(const Shared& shared, int64_t first)
    : shared_(shared),
      first_(first),
      size_(std::min(shared.cuts.sequences, shared.work.batch_size - first)),
      tokens_(shared.device, size_, shared.work.positions() + 1) {
  const Work& work = shared.work;
  const bool forward = work.phase == Phase::kForward;
  if (!forward || work.sequence_length > shared.cuts.positions)
    cache_.emplace(shared.device, shared.weights, size_, work.positions());
  ForEachPass(work.prompt_start(), work.sequence_length, [&](const Kind& kind, int64_t start) {
    const Pass& pass = PassFor(kind, timed_);
    if (!forward || start + kind.count == work.prompt_end()) return;
    TensorStore& store = stores_.emplace_back(pass.logits().size());
    Pieces& copies = earlier_logits_.emplace_back();
    for (const ggml_tensor* piece : pass.logits())
      copies.push_back(store.Declare(piece->type, {piece->ne[0], piece->ne[1]}));
    store.Allocate(shared.device);
  });
  for (int64_t at = work.prompt_end(); at < work.positions(); at = KeysToRead(at + 1))
    PassFor({KeysToRead(at + 1), 1}, timed_);
}

Pass& SequenceGroup::PassFor(const Kind& kind, std::map<Kind, Pass>& passes) {
  const Pass::Options options{
      .sequences = size_,
      .count = kind.count,
      .tokens = &tokens_,
      .cache = cache_ ? &*cache_ : nullptr,
      .keys = kind.keys,
      .all_logits = kind.chooses_all || shared_.work.phase == Phase::kForward,
      .chooses = TraitsOf(shared_.work.phase).makes_tokens,
      .angles = shared_.angles,
      .kernels = shared_.kernels};
  return passes.try_emplace(kind, shared_.device, shared_.weights, options).first->second;
}

void SequenceGroup::Extend(int64_t start, int64_t count, std::span<Token> choices) {
  size_t index = 0;
  ForEachPass(start, count, [&](Kind kind, int64_t at) {
    kind.chooses_all = !choices.empty();
    if (!others_.contains(kind)) others_.clear();
    Pass& pass = PassFor(
        kind, timed_.contains(kind) || start >= shared_.work.prompt_end() ? timed_ : others_);

    pass.SetStart(at);
    shared_.spans != nullptr ? pass.program().Trace(*shared_.spans) : pass.program().Run();
    if (shared_.experts != nullptr) pass.LogExperts(first_, *shared_.experts);
    for (size_t piece = 0; index < earlier_logits_.size() && piece < pass.logits().size(); ++piece)
      ggml_backend_tensor_copy(pass.logits()[piece], earlier_logits_[index][piece]);
    if (kind.chooses_all) {
      for (int64_t i = 0; const Token token : pass.ReadChoices()) {
        Own(choices)[i / kind.count * count + at - start + i % kind.count] = token;
        ++i;
      }
    }
    ++index;
    latest_ = &pass;
  });
}

std::vector<float> SequenceGroup::ReadLogits(int64_t sequence, int64_t position) const {
  const size_t index = position / shared_.cuts.positions;
  std::vector<float> logits(shared_.weights.shape.vocab);
  float* next = logits.data();
  for (const ggml_tensor* piece :
       index < earlier_logits_.size() ? earlier_logits_[index] : latest_->logits()) {
    const int64_t row =
        (sequence - first_) * (piece->ne[1] / size_) + position % shared_.cuts.positions;
    ggml_backend_tensor_get(piece, next, row * piece->nb[1], piece->nb[1]);
    next += piece->ne[0];
  }
  return logits;
}

int64_t SequenceGroup::bytes() const {
  int64_t total = cache_ ? cache_->store.bytes() : 0;
  for (const auto& [kind, pass] : timed_) total += pass.bytes();
  for (const TensorStore& store : stores_) total += store.bytes();
  return total;
}

}  // namespace ridgeline
