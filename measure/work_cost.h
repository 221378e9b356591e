#pragma once

#include <memory>
#include <optional>
#include "measure/formats.h"
#include "measure/work.h"
#include "model/ledger.h"

namespace ridgeline {

// How many distinct experts a layer reads, in the mean, for a prompt and for a step. Where it is
// unknown it is 0, and the fewest possible are counted.
struct RoutedExperts {
  double prompt = 0;
  double step = 0;
};

// Their names among a result's conditions.
inline constexpr const char* kPromptExperts = "experts_per_prompt";
inline constexpr const char* kStepExperts = "experts_per_step";

// How speculative decoding went.
struct Drafting {
  Architecture draft;
  double length = 0;      // The tokens that it proposed at a time, in the mean.
  double acceptance = 0;  // The share of those that were kept.

  double TokensPerRound() const { return 1 + length * acceptance; }
};

// Their names among a result's conditions.
inline constexpr const char* kDraftLength = "draft_length";
inline constexpr const char* kAcceptance = "acceptance";

// A model as it is run: all that the cost of any work on it follows from.
struct CostModel {
  CostModel(const Architecture& model, const Formats& formats,
            const std::optional<Drafting>& drafting = std::nullopt);
  // Of the formats, only those of activations and the KV cache count.
  CostModel(Ledger ledger, const Formats& formats);

  Cost At(const Work& work, const RoutedExperts& routed) const;
  // With the experts that a router with no favourites would use.
  Cost At(const Work& work) const;

  // Of one sequence, its KV cache and its state.
  double SequenceBytes(int64_t positions) const {
    return ledger.CachedNumbers(positions) * sizes.kv_cache + ledger.StateBytes();
  }
  // Of activations, logits, the KV cache and state.
  double BytesHeld(const Work& work) const;
  // A weight, its gradient and AdamW's two moments, all in fp32, and any narrow copy of the weight.
  double TrainingStateBytes() const { return ledger.parameters * (sizes.activation < 4 ? 18 : 16); }

  Ledger ledger;
  NumberSizes sizes;
  std::optional<Drafting> drafting;
  std::shared_ptr<const CostModel> draft;  // With that.
};

inline Cost CostOf(const Architecture& model, const Formats& formats, const Work& work,
                   const RoutedExperts& routed = {},
                   const std::optional<Drafting>& drafting = std::nullopt) {
  return CostModel(model, formats, drafting).At(work, routed);
}

// Of all matrix products, with any scales.
double MatrixBytes(const Architecture& model, const Formats& formats);

// The positions on which the correctness gate compares every case with the reference.
inline constexpr int64_t kGateLength = 16;

// Attention that keeps its scores takes at most this many queries at once, so that its memory grows
// no faster than the context.
inline constexpr int64_t kMostQueriesAtOnce = 1024;

// The positions of each sequence that go through the model together, of the work's
// `sequence_length`. A decode's prefill is not timed, so a long one goes in parts.
int64_t PromptPositionsAtOnce(const Work& work);

}  // namespace ridgeline
