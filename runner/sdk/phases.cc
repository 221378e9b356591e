#include "runner/sdk/phases.h"

#include <algorithm>
#include <set>

namespace ridgeline {
namespace {

void RunSteps(Batch& batch, int64_t count) {
  for (int64_t step = 0; step < count; ++step) batch.Step();
}

int64_t StepsOf(const Work& work) {
  return work.new_tokens - (work.phase == Phase::kGenerate ? 1 : 0);
}

}  // namespace

std::unique_ptr<Batch> StartBatch(Model& model, const Work& work, std::span<const Token> prompts,
                                  Routing* experts) {
  constexpr int64_t kPositionsAtOnce = 256;
  std::unique_ptr<Batch> batch = model.NewBatch(work);
  batch->LogExpertsInto(experts);
  batch->SetTokens(0, prompts);
  for (int64_t left = work.prompt_start(); left > 0; left -= kPositionsAtOnce)
    batch->Extend(std::min(left, kPositionsAtOnce));
  return batch;
}

Trial::Trial(Model& model, const Work& c, std::vector<Token> prompts, Routing* experts)
    : case_(c), prompts_(std::move(prompts)), batch_(StartBatch(model, c, prompts_, experts)) {
  if (c.phase == Phase::kDecode) {
    batch_->Extend(c.sequence_length);
    batch_->ChooseTokens();
  }
  if (batch_->NeedsRehearsal()) Run();
  batch_->Synchronize();
}

void Trial::Run() {
  switch (case_.phase) {
    case Phase::kForward:
    case Phase::kPrefill:
      batch_->Rewind(case_.prompt_start());
      batch_->Extend(case_.sequence_length);
      break;
    case Phase::kDecode:
      batch_->Rewind(case_.prompt_end());
      RunSteps(*batch_, StepsOf(case_));
      break;
    case Phase::kGenerate:
      batch_->SetTokens(0, prompts_);
      batch_->Rewind(case_.prompt_start());
      batch_->Extend(case_.sequence_length);
      batch_->ChooseTokens();
      RunSteps(*batch_, StepsOf(case_));
      generated_ = batch_->ReadTokens(case_.prompt_end(), case_.new_tokens);
      break;
    case Phase::kTrain:
      throw Error(Fault::kInvalid, "training takes a trainer");
    case Phase::kServe:
      throw Error(Fault::kUnsupported, "this runner is no server");
  }
  batch_->Synchronize();
}

RoutedExperts CountExperts(Model& model, const Architecture& architecture, const Work& work,
                           const std::vector<Token>& prompts) {
  Routing routing(architecture, work.batch_size, work.positions());
  Trial(model, work, prompts, &routing).Run();
  const auto in_a_layer = [&](int64_t begin, int64_t end) {
    double total = 0;
    for (int64_t layer = 0; layer < architecture.layers; ++layer) {
      std::set<int32_t> used;
      for (int64_t row = 0; row < work.batch_size; ++row) {
        for (int64_t position = begin; position < end; ++position)
          std::ranges::copy(routing.At(layer, row, position), std::inserter(used, used.end()));
      }
      used.erase(-1);
      total += static_cast<double>(used.size());
    }
    return total / static_cast<double>(architecture.expert_layers());
  };
  RoutedExperts routed{in_a_layer(work.prompt_start(), work.prompt_end())};
  for (int64_t at = work.prompt_end(); at < work.prompt_end() + StepsOf(work); ++at)
    routed.step += in_a_layer(at, at + 1) / static_cast<double>(StepsOf(work));
  return routed;
}

std::vector<float> AllLogits(Model& model, const Work& c, const std::vector<Token>& prompts) {
  const std::unique_ptr<Batch> batch = StartBatch(model, c, prompts);
  std::vector<std::vector<float>> rows(c.batch_size);
  const auto collect = [&](int64_t position) {
    for (int64_t row = 0; row < c.batch_size; ++row) {
      const std::vector<float> logits = batch->ReadLogits(row, position);
      rows[row].insert(rows[row].end(), logits.begin(), logits.end());
    }
  };
  batch->Extend(c.sequence_length);
  for (int64_t position = 0; position < (c.phase == Phase::kForward ? c.sequence_length : 1);
       ++position)
    collect(position);
  for (int64_t step = 0; step < StepsOf(c); ++step) {
    batch->ChooseTokens();
    batch->Extend(1);
    collect(0);
  }
  std::vector<float> all;
  for (const std::vector<float>& row : rows) all.insert(all.end(), row.begin(), row.end());
  return all;
}

}  // namespace ridgeline
