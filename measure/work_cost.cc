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

void AddUpdate(const CostModel& model, const Work& work, Cost& cost) {
  // AdamW reads those four and writes three. Mixed precision also casts each weight and gradient.
  const double per_weight = model.sizes.activation < 4 ? 28 + 2 * 6 : 28;
  const double logits = 1.0 * work.batch_size * work.sequence_length * model.ledger.vocab;
  cost.operators.push_back({Operator::kLoss, 1, 0, 2 * logits * model.sizes.activation});
  cost.operators.push_back({Operator::kOptimizer, 1, 0, per_weight * model.ledger.parameters});
  cost.working_set_bytes = model.TrainingStateBytes() + model.BytesHeld(work);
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
double AddPasses(const CostModel& model, const Work& work, const std::vector<CountedPass>& passes,
                 Cost& cost) {
  const Ledger& ledger = model.ledger;
  double most_experts = 0;
  for (CountedPass pass : passes) {
    pass.experts = std::fmin(std::fmax(pass.experts, ledger.active_experts), ledger.experts);
    most_experts = std::max(most_experts, pass.experts);
    AddPass(ledger, model.sizes, pass, cost);
  }
  return ledger.MatrixBytes(most_experts) + model.BytesHeld(work);
}

}  // namespace

CostModel::CostModel(const Architecture& model, const Formats& formats,
                     const std::optional<Drafting>& drafting)
    : CostModel(LedgerOf(model, SizesOf(model, formats)), formats) {
  this->drafting = drafting;
  if (drafting)
    draft =
        std::make_shared<CostModel>(drafting->draft, Formats(formats.precision, formats.kv_type));
}

CostModel::CostModel(Ledger ledger, const Formats& formats)
    : ledger(std::move(ledger)), sizes(NumberSizesOf(formats)) {}

Cost CostModel::At(const Work& work, const RoutedExperts& routed) const {
  Cost cost;
  std::vector<CountedPass> passes = PassesOf(work, routed);
  if (drafting && work.phase == Phase::kGenerate)
    cost.working_set_bytes = AddPasses(*draft, work, Speculate(*drafting, passes), cost);
  cost.working_set_bytes += AddPasses(*this, work, passes, cost);
  if (work.phase == Phase::kTrain) AddUpdate(*this, work, cost);
  return cost;
}

Cost CostModel::At(const Work& work) const {
  if (ledger.experts == 0) return At(work, {});
  const double unchosen = 1 - static_cast<double>(ledger.active_experts) / ledger.experts;
  const auto met_by = [&](double rows) { return ledger.experts * (1 - std::pow(unchosen, rows)); };
  return At(work, {met_by(1.0 * work.batch_size * work.sequence_length), met_by(work.batch_size)});
}

double CostModel::BytesHeld(const Work& work) const {
  const double batch = work.batch_size;
  const double rows = batch * (work.phase == Phase::kDecode ? 1 : work.sequence_length);
  // Every layer's stay for the way back. Logits come with their softmax and its gradient, in fp32.
  if (work.phase == Phase::kTrain)
    return rows * (ledger.kept_numbers * sizes.activation + 12 * ledger.vocab);
  if (work.phase == Phase::kForward)
    return rows * (ledger.held_numbers + ledger.vocab) * sizes.activation;
  return (rows * ledger.held_numbers + batch * ledger.vocab) * sizes.activation +
         batch * SequenceBytes(work.positions());
}

double MatrixBytes(const Architecture& model, const Formats& formats) {
  return CostModel(model, formats).ledger.MatrixBytes();
}

int64_t PromptPositionsAtOnce(const Work& work) {
  return work.phase == Phase::kDecode ? std::min(work.sequence_length, kMostQueriesAtOnce)
                                      : work.sequence_length;
}

}  // namespace ridgeline
