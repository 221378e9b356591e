#include "runner/sdk/held_model.h"

#include "measure/sparsity.h"
#include "model/checkpoint.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/process_meter.h"
#include "runner/sdk/pruning.h"
#include "runner/sdk/quantizer.h"

#include <algorithm>
#include <cmath>

namespace ridgeline {
namespace {

// Of the second half of QualityText(), or of as much as the context holds. The first half is a
// prefill and the rest decode steps, so both kinds of kernel and the KV cache count. Nothing if
// that leaves no token to score.
std::optional<double> Perplexity(Model& model, const Architecture& shape,
                                 const Tokenizer& tokenizer) {
  std::vector<Token> tokens = tokenizer.EncodePrompt(QualityText());
  tokens.resize(std::min(std::ssize(tokens), shape.context));
  CheckTokens(tokens, shape.vocab);
  const int64_t given = std::ssize(tokens) / 2 + 1;
  const int64_t scored = std::ssize(tokens) - given;
  if (scored < 1) return std::nullopt;

  const std::unique_ptr<Batch> batch = model.NewBatch({Phase::kDecode, given, 1, scored});
  batch->SetTokens(0, tokens);
  double surprise = 0;
  for (int64_t at = given; at < std::ssize(tokens); ++at) {
    batch->Extend(at == given ? given : 1);
    const std::vector<float> logits = batch->ReadLogits(0, 0);
    const double largest = std::ranges::max(logits);
    double total = 0;
    for (const float logit : logits) total += std::exp(logit - largest);
    surprise += std::log(total) + largest - logits.at(tokens[at]);
  }
  const double perplexity = std::exp(surprise / static_cast<double>(scored));
  return std::isfinite(perplexity) ? std::optional(perplexity) : std::nullopt;
}

void CheckFormats(const Architecture& shape, const Setup& setup) {
  if (setup.kv_type == KvType::kQ8_0 && shape.head_width % kGroupNumbers != 0) {
    throw Error(Fault::kUnsupported, "a q8_0 KV cache needs a head width that is a multiple of ",
                kGroupNumbers, ", and it is ", shape.head_width, "; use fp16");
  }
  if (!setup.sparsity.empty() && IsQuantized(setup.precision))
    throw Error(Fault::kUnsupported, "there are no sparse products in ", Name(setup.precision),
                "; use fp32");
}

}  // namespace

std::unique_ptr<TensorSource> OpenTensors(const protocol::ModelSource& source) {
  return source.folder.empty() ? SeededTensors(source.shape, source.seed)
                               : OpenCheckpoint(source.folder);
}

HeldModel::HeldModel(Engine& engine, protocol::Load request, NarratedTensors::Listener listener)
    : engine_(engine), request_(std::move(request)) {
  const Precision precision = setup().precision;
  std::unique_ptr<TensorSource> stored = OpenTensors(request_.model);
  const bool quantizes = RecipeOf(precision) && stored->precision() != Name(precision);
  weights_ = std::make_unique<NarratedTensors>(
      Pruned(InPrecision(std::move(stored), precision), setup().sparsity), ProcessMeter(),
      std::move(listener));
  if (!request_.model.folder.empty())
    tokenizer_ = OpenTokenizer(request_.model.folder, shape().vocab);
  CheckFormats(shape(), setup());
  weights_->Begin(quantizes ? "quantizing" : "loading");
  model();
  weights_->Begin("");
}

protocol::Loaded HeldModel::Findings() {
  protocol::Loaded loaded =
      RecipeOf(setup().precision) ? FindBlocks(*weights_) : protocol::Loaded();
  for (const auto& [name, value] : model().Conditions()) loaded.conditions[name] = value;
  if (!setup().sparsity.empty())
    loaded.conditions[kDensityCondition] = 1 - ZerosIn(setup().sparsity);
  if (request_.quality && tokenizer_.usable)
    loaded.perplexity = Perplexity(model(), shape(), *tokenizer_.usable);
  return loaded;
}

Model& HeldModel::model() {
  if (!model_) model_ = engine_.Load(*weights_, setup());
  return *model_;
}

std::unique_ptr<Trainer> HeldModel::NewTrainer() {
  if (IsQuantized(setup().precision) || !setup().sparsity.empty())
    throw Error(
        Fault::kUnsupported,
        "quantized and sparse weights cannot be trained; use dense ones in fp32, bf16 or fp16");
  model_.reset();
  ProcessMeter().ReleaseMemory();
  return engine_.NewTrainer(*weights_, setup());
}

RightLogits& HeldModel::reference() {
  if (reference_) return *reference_;
  std::string digest = request_.model.digest;
  if (!digest.empty() && RecipeOf(setup().precision))
    digest += Concat("-", Name(setup().precision));
  if (!digest.empty() && !setup().sparsity.empty()) digest += "-" + setup().sparsity;
  weights_->Begin("running the reference pass of");
  reference_.emplace(*weights_, tokenizer_.usable.get(), request_.reference_cache, digest);
  weights_->Begin("");
  return *reference_;
}

double HeldModel::LogitErrorOf(const Work& work, const std::vector<Token>& prompts) {
  if (logit_errors_.contains(work)) return logit_errors_.at(work);
  const Formats formats = setup().formats();
  const double error = LogitError(model(), reference(), work, prompts, formats);
  if (error <= ToleranceOf(formats)) {
    Setup dense = setup();  // Late positions test attention, with weights that are not pruned.
    dense.sparsity.clear();
    CheckLatePositions([&](const TensorSource& small) { return engine_.Load(small, dense); },
                       shape(), work, formats);
  }
  return logit_errors_[work] = error;
}

}  // namespace ridgeline
