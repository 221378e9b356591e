#include "runner/sdk/speculation.h"

#include <algorithm>
#include <cmath>

#include "runner/sdk/gate.h"
#include "runner/sdk/phases.h"

namespace ridgeline {

void RequireSameVocabulary(const Vocabulary& target, const Vocabulary& draft) {
  constexpr const char* kRemedy = "; choose a draft with the same tokenizer";
  if (target.size != draft.size)
    throw Error(Fault::kInvalid, "the draft has a vocabulary of ", draft.size,
                ", and the model one of ", target.size, kRemedy);
  if (target.tokenizer != nullptr && draft.tokenizer != nullptr &&
      target.tokenizer->Encode(QualityText()) != draft.tokenizer->Encode(QualityText()))
    throw Error(Fault::kInvalid, "the draft's vocabulary has other tokens than the model's",
                kRemedy);
}

SpeculativeTrial::SpeculativeTrial(Model& target, Model& draft, int64_t draft_tokens,
                                   const Work& work, std::vector<Token> prompts)
    : work_(work),
      draft_tokens_(draft_tokens),
      prompts_(std::move(prompts)),
      target_(target.NewBatch(work)),
      draft_(draft.NewBatch(work)),
      generated_(work.batch_size * work.new_tokens) {
  Run();  // Each count of proposals gets its buffers when it first comes.
}

void SpeculativeTrial::Run() {
  for (Batch* batch : {target_.get(), draft_.get()}) {
    batch->SetTokens(0, prompts_);
    batch->Rewind(0);
    batch->Extend(work_.sequence_length);
  }
  counts_ = {};
  draft_length_ = work_.prompt_end();
  length_ = work_.prompt_end() - 1;
  target_->ChooseTokens();
  Keep(target_->ReadTokens(work_.prompt_end(), 1), 1);
  while (length_ + 1 < work_.positions()) {
    const int64_t count = std::min(draft_tokens_, work_.positions() - length_ - 2);
    const std::vector<Token> proposed = Propose(count);
    const std::vector<Token> chosen = target_->ExtendAndChoose(count + 1);
    const int64_t accepted = CountAccepted(proposed, chosen);
    Keep(chosen, accepted + 1);
    counts_ = {counts_.rounds + 1, counts_.proposed + count, counts_.accepted + accepted};
  }
  draft_->Synchronize();
  target_->Synchronize();
}

std::vector<Token> SpeculativeTrial::Propose(int64_t count) {
  if (count == 0) return {};
  if (draft_length_ == length_) {
    draft_->Step();
  } else {  // It has yet to read its own last proposal.
    draft_->Extend(2);
    draft_->ChooseTokens();
  }
  for (int64_t i = 1; i < count; ++i) draft_->Step();
  draft_length_ = length_ + count;
  std::vector<Token> proposed = draft_->ReadTokens(length_ + 1, count);
  target_->SetTokens(length_ + 1, proposed);
  return proposed;
}

int64_t SpeculativeTrial::CountAccepted(const std::vector<Token>& proposed,
                                        const std::vector<Token>& chosen) const {
  const int64_t count = std::ssize(proposed) / work_.batch_size;
  int64_t accepted = count;
  for (int64_t row = 0; row < work_.batch_size; ++row) {
    const auto first = proposed.begin() + row * count;
    accepted =
        std::mismatch(first, first + accepted, chosen.begin() + row * (count + 1)).first - first;
  }
  return accepted;
}

// The first `count` of each sequence's.
void SpeculativeTrial::Keep(const std::vector<Token>& chosen, int64_t count) {
  std::vector<Token> latest(work_.batch_size);
  for (int64_t row = 0; row < work_.batch_size; ++row) {
    const Token* const first = &chosen[row * std::ssize(chosen) / work_.batch_size];
    std::copy_n(first, count,
                &generated_[row * work_.new_tokens + length_ + 1 - work_.prompt_end()]);
    latest[row] = first[count - 1];
  }
  length_ += count;
  draft_length_ = std::min(draft_length_, length_);
  target_->Rewind(length_);
  draft_->Rewind(draft_length_);
  target_->SetTokens(length_, latest);
  draft_->SetTokens(length_, latest);
}

void SpeculativeTrial::TraceInto(std::vector<Span>* spans) {
  target_->TraceInto(spans);
  draft_->TraceInto(spans);
}

void SpeculativeTrial::AddConditions(Evidence& evidence) const {
  if (counts_.proposed == 0) return;
  evidence.conditions[kDraftLength] = 1.0 * counts_.proposed / counts_.rounds;
  evidence.conditions[kAcceptance] = 1.0 * counts_.accepted / counts_.proposed;
}

void CheckAgainstPlainSteps(Model& target, const Work& work, const std::vector<Token>& prompts,
                            const std::vector<Token>& generated, double tolerance) {
  const std::unique_ptr<Batch> batch = StartBatch(target, work, prompts);
  for (int64_t step = 0; step < work.new_tokens; ++step) {
    batch->Extend(step == 0 ? work.sequence_length : 1);
    std::vector<Token> next(work.batch_size);
    for (int64_t row = 0; row < work.batch_size; ++row) {
      next[row] = generated[row * work.new_tokens + step];
      const std::vector<float> logits = batch->ReadLogits(row, 0);
      LogitDistance distance;
      distance.Add(logits, logits);
      // Two kernels may order logits differently that lie within their rounding.
      const double tie = 3 * tolerance * std::sqrt(distance.spread / logits.size());
      if (logits.at(next[row]) >= std::ranges::max(logits) - tie) continue;
      throw Error(Fault::kInternal,
                  "the correctness gate failed, so nothing was timed: with the draft, row ", row,
                  " has token ", next[row], " at step ", step,
                  ", which plain decoding would not choose; report it");
    }
    batch->SetTokens(work.prompt_end() + step, next);
  }
}

}  // namespace ridgeline
