#include "measure/work_cost.h"

#include <algorithm>
#include <cmath>

namespace ridgeline {
namespace {

std::vector<CountedPass> PassesOf(const Work& work, const RoutedExperts& routed) {
  CountedPass prompt{.sequences = 1.0 * work.batch_size,
                     .cached = 1.0 * work.prompt_start(),
                     .positions = 1.0 * work.sequence_length,
                     .experts = routed.prompt};
  CountedPass step{.sequences = prompt.sequences,
                   .cached = 1.0 * work.prompt_end(),
                   .steps = 1.0 * work.new_tokens,
                   .experts = routed.step,
                   .chooses = true};
  const PhaseTraits& phase = TraitsOf(work.phase);
  if (work.phase == Phase::kTrain)
    prompt.repeats = 3;  // Each product has two more on the way back.
  if (!phase.uses_cache) prompt.logit_positions = prompt.positions;
  prompt.fills_cache = phase.uses_cache;
  if (!phase.makes_tokens) return {prompt};
  if (phase.times_steps) return {step};
  // The first new token comes from the prefill's logits.
  prompt.chooses = true;
  step.repeats = --step.steps;
  return step.steps > 0 ? std::vector{prompt, step} : std::vector{prompt};
}

void AddUpdate(const Architecture& model, const BytesPerNumber& sizes, const Work& work,
               Cost& cost) {
  // AdamW reads those four and writes three. Mixed precision also casts each weight and gradient.
  const double per_weight = sizes.matrix_weight < 4 ? 28 + 2 * 6 : 28;
  const double logits = 1.0 * work.batch_size * work.sequence_length * model.vocab;
  cost.operators.push_back({Operator::kLoss, 1, 0, 2 * logits * sizes.activation});
  cost.operators.push_back({Operator::kOptimizer, 1, 0, per_weight * Parameters(model)});
  cost.working_set_bytes = TrainingStateBytes(model, sizes) + BytesHeld(model, sizes, work);
}

// Replaces the target's steps by passes that check the proposals, and gives the draft's own passes.
std::vector<CountedPass> Speculate(const Drafting& drafting, std::vector<CountedPass>& passes) {
  std::vector<CountedPass> drafts = passes;
  drafts.front().chooses = false;
  if (passes.size() == 1) return drafts;
  CountedPass& check = passes.back();
  check.repeats /= drafting.TokensPerRound();
  check.cached += (check.steps - 1) / 2;
  check.steps = 1;
  check.positions = check.logit_positions = 1 + drafting.length;
  drafts.back().repeats = check.repeats * drafting.length;
  return drafts;
}

// Returns the bytes that they touch.
double AddPasses(const Architecture& model, const BytesPerNumber& sizes, const Work& work,
                 const std::vector<CountedPass>& passes, Cost& cost) {
  double most_experts = 0;
  for (CountedPass pass : passes) {
    pass.experts = std::fmin(std::fmax(pass.experts, model.active_experts), model.experts);
    most_experts = std::max(most_experts, pass.experts);
    AddPass(model, sizes, pass, cost);
  }
  return MatrixBytes(model, sizes, most_experts) + BytesHeld(model, sizes, work);
}

}  // namespace

RoutedExperts EvenRouting(const Architecture& model, const Work& work) {
  if (model.experts == 0) return {};
  const double unchosen = 1 - static_cast<double>(model.active_experts) / model.experts;
  const auto met_by = [&](double rows) { return model.experts * (1 - std::pow(unchosen, rows)); };
  return {met_by(1.0 * work.batch_size * work.sequence_length), met_by(work.batch_size)};
}

Cost CostOf(const Architecture& model, const Formats& formats, const Work& work,
            const RoutedExperts& routed, const std::optional<Drafting>& drafting) {
  const BytesPerNumber sizes = SizesOf(model, formats);
  Cost cost;
  std::vector<CountedPass> passes = PassesOf(work, routed);
  if (drafting && work.phase == Phase::kGenerate) {
    cost.working_set_bytes =
        AddPasses(drafting->draft, SizesOf(drafting->draft, {formats.precision, formats.kv_type}),
                  work, Speculate(*drafting, passes), cost);
  }
  cost.working_set_bytes += AddPasses(model, sizes, work, passes, cost);
  if (work.phase == Phase::kTrain) AddUpdate(model, sizes, work, cost);
  return cost;
}

double MatrixBytes(const Architecture& model, const Formats& formats) {
  return MatrixBytes(model, SizesOf(model, formats), static_cast<double>(model.experts));
}

int64_t PromptPositionsAtOnce(const Work& work) {
  return work.phase == Phase::kDecode ? std::min(work.sequence_length, kMostQueriesAtOnce)
                                      : work.sequence_length;
}

double BytesHeld(const Architecture& model, const BytesPerNumber& sizes, const Work& work) {
  const double batch = work.batch_size;
  const double rows = batch * (work.phase == Phase::kDecode ? 1 : work.sequence_length);
  const double expanded = (model.expert_layers() < model.layers ? model.mlp_width : 0) +
                          model.active_experts * (model.width + model.expert_width);
  const double activations =
      rows * (2 * model.width + model.qkv_width() + model.attention_width() + expanded);
  // Every layer's stay for the way back. Logits come with their softmax and its gradient, in fp32.
  if (work.phase == Phase::kTrain)
    return model.layers *
               (activations + rows * (2 * model.width + (2 * model.up_products() - 1) * expanded)) *
               sizes.activation +
           12 * rows * model.vocab;
  if (work.phase == Phase::kForward) return (activations + rows * model.vocab) * sizes.activation;
  return (activations + batch * model.vocab) * sizes.activation +
         2 * batch * model.layers * model.kv_width() * work.positions() * sizes.kv_cache;
}

double TrainingStateBytes(const Architecture& model, const BytesPerNumber& sizes) {
  return Parameters(model) * (sizes.matrix_weight < 4 ? 18.0 : 16.0);
}

}  // namespace ridgeline
