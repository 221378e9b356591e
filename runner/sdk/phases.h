#pragma once

#include <memory>
#include <vector>

#include "runner/sdk/engine.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// Defines each phase for every engine.
class Trial : public Runnable {
 public:
  // Allocates the case's buffers and does the phase's untimed part. `prompts` is [batch_size,
  // sequence_length]. `model` must outlive the trial.
  Trial(Model& model, const Work& c, std::vector<Token> prompts);

  void Run() override;
  int64_t steps() const override { return StepsPerRun(case_); }
  int64_t tokens() const override { return TokensPerLatency(case_) * steps(); }
  void TraceInto(std::vector<Span>* spans) override { batch_->TraceInto(spans); }

  // After a run of the generate phase, its tokens: [batch_size, new_tokens].
  const std::vector<Token>& generated() const { return generated_; }

 private:
  Work case_;
  std::vector<Token> prompts_;
  std::unique_ptr<Batch> batch_;
  std::vector<Token> generated_;
};

// The logits of one greedy run, laid out as protocol::WriteLogits says.
std::vector<float> AllLogits(Model& model, const Work& c, const std::vector<Token>& prompts);

}  // namespace ridgeline
