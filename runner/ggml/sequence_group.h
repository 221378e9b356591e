#pragma once

#include <list>
#include <map>
#include <optional>

#include "runner/ggml/pass.h"

namespace ridgeline {

// How a batch is cut so that no tensor or product passes the device's limits.
struct Cuts {
  int64_t sequences = 1;
  int64_t positions = 1;
};

Cuts CutsFor(const GgmlWeights& weights, const Work& work, const VulkanDevice& device);

// Those of a batch's sequences that go through the model together.
class SequenceGroup {
 public:
  // What a batch's groups share. It must outlive them.
  struct Shared {
    const VulkanDevice& device;
    const GgmlWeights& weights;
    Kernels kernels;
    Work work;
    Cuts cuts = CutsFor(weights, work, device);
    std::vector<float> angles;
    std::vector<Span>* spans = nullptr;
    Routing* experts = nullptr;
  };

  SequenceGroup(const Shared& shared, int64_t first);
  SequenceGroup(const SequenceGroup&) = delete;

  // These are as Batch's, and have the whole batch's tokens, of which they use their own.
  void SetTokens(int64_t position, std::span<const Token> tokens) {
    tokens_.Set(position, Own(tokens));
  }
  void ReadTokens(int64_t position, std::span<Token> into) const {
    tokens_.Read(position, Own(into));
  }
  // With room for `choices`, it is ExtendAndChoose.
  void Extend(int64_t start, int64_t count, std::span<Token> choices = {});
  void TakeChoice(int64_t position) { tokens_.TakeChoice(position); }
  std::vector<float> ReadLogits(int64_t sequence, int64_t position) const;

  int64_t bytes() const;

 private:
  struct Kind {
    int64_t keys;
    int64_t count;
    bool chooses_all = false;
    auto operator<=>(const Kind&) const = default;
  };

  template <typename T>
  std::span<T> Own(std::span<T> all) const {
    const int64_t each = std::ssize(all) / shared_.work.batch_size;
    return all.subspan(first_ * each, size_ * each);
  }

  // Calls `visit` with the kind and the start of each pass that these positions take.
  template <typename Visit>
  void ForEachPass(int64_t start, int64_t count, const Visit& visit) const;
  Pass& PassFor(const Kind& kind, std::map<Kind, Pass>& passes);

  const Shared& shared_;
  int64_t first_;
  int64_t size_;
  TokenTable tokens_;
  std::optional<KvCache> cache_;
  std::map<Kind, Pass> timed_;
  std::map<Kind, Pass> others_;  // Kept only until the next of those runs.
  const Pass* latest_ = nullptr;
  // In the forward phase, the logits of each pass but the last, which the next would overwrite.
  std::list<TensorStore> stores_;
  std::vector<Pieces> earlier_logits_;
};

}  // namespace ridgeline
