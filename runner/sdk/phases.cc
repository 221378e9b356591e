#include "runner/sdk/phases.h"

#include <utility>

namespace ridgeline {
namespace {

void RunSteps(Batch& batch, int64_t count) {
  for (int64_t step = 0; step < count; ++step) {
    batch.Step();
    batch.ChooseTokens();
  }
}

}  // namespace

Trial::Trial(Model& model, const Work& c, std::vector<Token> prompts)
    : case_(c), prompts_(std::move(prompts)), batch_(model.NewBatch(c)) {
  batch_->SetPrompts(prompts_);
  if (c.phase == Phase::kDecode) {
    batch_->Prefill();
    batch_->ChooseTokens();
  }
  if (batch_->NeedsRehearsal()) Run();
  batch_->Synchronize();
}

void Trial::Run() {
  switch (case_.phase) {
    case Phase::kForward:
      batch_->Forward();
      break;
    case Phase::kPrefill:
      batch_->Prefill();
      break;
    case Phase::kDecode:
      batch_->Rewind(case_.sequence_length);
      RunSteps(*batch_, case_.new_tokens);
      break;
    case Phase::kGenerate:
      batch_->SetPrompts(prompts_);
      batch_->Prefill();
      batch_->ChooseTokens();
      RunSteps(*batch_, case_.new_tokens - 1);
      generated_ = batch_->ReadNewTokens(case_.new_tokens);
      break;
  }
  batch_->Synchronize();
}

std::vector<float> AllLogits(Model& model, const Work& c, const std::vector<Token>& prompts) {
  const std::unique_ptr<Batch> batch = model.NewBatch(c);
  std::vector<std::vector<float>> rows(c.batch_size);
  const auto collect = [&](int64_t position) {
    for (int64_t row = 0; row < c.batch_size; ++row) {
      const std::vector<float> logits = batch->ReadLogits(row, position);
      rows[row].insert(rows[row].end(), logits.begin(), logits.end());
    }
  };
  batch->SetPrompts(prompts);
  if (c.phase == Phase::kForward) {
    batch->Forward();
    for (int64_t position = 0; position < c.sequence_length; ++position) collect(position);
  } else {
    batch->Prefill();
    collect(0);
    const int64_t steps = c.phase == Phase::kGenerate ? c.new_tokens - 1 : c.new_tokens;
    for (int64_t step = 0; step < steps; ++step) {
      batch->ChooseTokens();
      batch->Step();
      collect(0);
    }
  }
  std::vector<float> all;
  for (const std::vector<float>& row : rows) all.insert(all.end(), row.begin(), row.end());
  return all;
}

}  // namespace ridgeline
