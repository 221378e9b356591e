#include "measure/memory_needed.h"

#include <algorithm>

namespace ridgeline {
namespace {

constexpr double kEngineBytes = 200e6;
constexpr int64_t kServersRowsAtOnce = 512;

// Blocks of 4 bits get a scale and an offset in bf16, and wider ones become two such matrices.
double AsPackedForLibtorch(double bytes_per_weight) {
  constexpr double kFourBits = 0.5625;
  constexpr double kPacked = 0.625;
  return bytes_per_weight >= 2 ? 2 : kPacked + (bytes_per_weight - kFourBits) * 2 * kPacked;
}

class Estimate {
 public:
  Estimate(const Architecture& model, const Formats& formats, Kernels kernels, const Work& work,
           const Holding& holding)
      : model_(model), formats_(formats), kernels_(kernels), work_(work), holding_(holding) {
    if (Is(Holder::kGgml) || Is(Holder::kServer)) sizes_.activation = 4;
    if (!Packs()) return;
    sizes_.activation = 2;
    sizes_.by_operator = MeanBytesPerWeight(model, [&](const TensorId& id) {
      const Encoding encoding = EncodingIn(RecipeOf(formats.precision).value(), model, id);
      const BlockFormat& format = FormatOf(encoding);
      return !format.quantized() ? encoding : format.bits > 4 ? Encoding::kQ8_0 : Encoding::kQ4_0;
    });
    for (auto& [op, bytes] : sizes_.by_operator) bytes = AsPackedForLibtorch(bytes);
    sizes_.by_operator[Operator::kEmbed] = 2;
  }

  double Training() const {
    const double scores = kernels_ == Kernels::kPlain
                              ? 2.0 * model_.layers * model_.heads * work_.batch_size *
                                    work_.sequence_length * work_.sequence_length
                              : 0;
    // A tied head has a gradient of its own until it is added to the embedding's.
    const CostModel costs = Costs();
    return costs.TrainingStateBytes() + 8.0 * model_.vocab * model_.width + costs.BytesHeld(work_) +
           scores * sizes_.activation;
  }

  double Weights() const {
    if (holding_.file_bytes > 0) return holding_.file_bytes;
    // ggml reads a tied head from the embedding. Elsewhere it is a packed copy.
    const bool shares = model_.tied_head && formats_.precision != Precision::kInt8 &&
                        (Is(Holder::kGgml) || Is(Holder::kServer));
    const double tokens = shares ? 0 : model_.vocab * sizes_.OfWeightIn(Operator::kEmbed);
    return Costs().ledger.MatrixBytes() +
           model_.width * (tokens + LearnedPositions() * sizes_.activation);
  }

  // One matrix at a time: in fp32, or in its blocks.
  double Loading() const {
    if (!Is(Holder::kLibtorchOnCpu)) return 0;
    return (RecipeOf(formats_.precision) ? sizes_.OfWeightIn(Operator::kHead) : 4) * model_.width *
           std::max({model_.vocab, LearnedPositions(), Expanded(), model_.qkv_width()});
  }

  double Running() const {
    // The gate runs a short case at its own length, and a long prompt may go in parts.
    Work largest = work_;
    largest.sequence_length = std::max(PositionsAtOnce(), std::min(kGateLength, model_.context));
    largest.cached_tokens += work_.sequence_length - PositionsAtOnce();
    if (work_.phase == Phase::kDecode) largest.phase = Phase::kGenerate;
    const double rows = 1.0 * work_.batch_size * largest.sequence_length;
    double numbers = 0;
    if (kernels_ == Kernels::kPlain) {  // Two copies of the scores, and of the MLP's activations.
      const double queries = std::min(largest.prompt_end(), kMostQueriesAtOnce);
      numbers = 2.0 * work_.batch_size * model_.heads * queries * largest.prompt_end() +
                rows * model_.up_products() * Expanded();
    } else if (!Is(Holder::kLibtorchOnCpu)) {  // The MLP's activation is not part of its product.
      numbers = rows * Expanded();
    }
    if (Packs() && work_.phase == Phase::kForward) numbers += rows * model_.vocab;  // A copy.
    return Costs().BytesHeld(largest) + numbers * sizes_.activation;
  }

 private:
  CostModel Costs() const {
    CostModel costs(LedgerOf(model_, sizes_), formats_);
    costs.sizes.activation = sizes_.activation;
    // A layer with a window is given a whole cache all the same.
    for (Stage& stage : costs.ledger.stages) stage.window = 0;
    return costs;
  }

  bool Is(Holder holder) const { return holding_.holder == holder; }
  bool Packs() const { return Is(Holder::kLibtorchOnGpu) && RecipeOf(formats_.precision); }
  int64_t LearnedPositions() const { return model_.rotates() ? 0 : model_.context; }
  int64_t Expanded() const { return model_.up_products() * model_.mlp_width; }

  int64_t PositionsAtOnce() const {
    const int64_t whole = PromptPositionsAtOnce(work_);
    if (Is(Holder::kServer))
      return std::clamp<int64_t>(kServersRowsAtOnce / work_.batch_size, 1, whole);
    const bool cuts = Is(Holder::kGgml) && work_.phase != Phase::kForward;
    return cuts ? std::min(whole, kMostQueriesAtOnce) : whole;
  }

  const Architecture& model_;
  const Formats& formats_;
  Kernels kernels_;
  const Work& work_;
  const Holding& holding_;
  BytesPerNumber sizes_ = SizesOf(model_, formats_);
};

}  // namespace

Holder OwnHolderOn(std::string_view backend) {
  return backend == "cpu"      ? Holder::kLibtorchOnCpu
         : backend == "vulkan" ? Holder::kGgml
                               : Holder::kLibtorchOnGpu;
}

double MemoryNeeded(const Architecture& model, const Formats& formats, Kernels kernels,
                    const Work& work, const Holding& holding) {
  const Estimate estimate(model, formats, kernels, work, holding);
  if (work.phase == Phase::kTrain) return kEngineBytes + estimate.Training();
  return kEngineBytes + estimate.Weights() + std::max(estimate.Loading(), estimate.Running());
}

double MemoryNeeded(const CostModel& model, const Work& work) {
  const Ledger& ledger = model.ledger;
  if (work.phase == Phase::kTrain)
    return kEngineBytes + model.TrainingStateBytes() + model.BytesHeld(work);
  if (work.phase == Phase::kForward)
    return kEngineBytes + ledger.weight_bytes + model.BytesHeld(work);
  // A window holds one part of the prompt beside its own length, and any row may get logits.
  CostModel padded = model;
  for (Stage& stage : padded.ledger.stages)
    stage.window += stage.window > 0 ? kServersRowsAtOnce : 0;
  const double rows = std::min(kServersRowsAtOnce, work.batch_size * work.positions());
  return kEngineBytes + ledger.weight_bytes +
         work.batch_size * padded.SequenceBytes(work.positions()) +
         4 * rows * (ledger.held_numbers + ledger.vocab);
}

}  // namespace ridgeline
