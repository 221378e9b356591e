#pragma once

#include <memory>
#include <vector>

#include "runner/sdk/engine.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// Sets `prompts`, which are [batch_size, prompt_end()], and appends what comes before the work's
// `sequence_length` tokens.
std::unique_ptr<Batch> StartBatch(Model& model, const Work& work, std::span<const Token> prompts,
                                  Routing* experts = nullptr);

// Defines each phase for every engine.
class Trial : public Runnable {
 public:
  // Allocates the case's buffers and does the phase's untimed part. `prompts` and `experts` are as
  // for StartBatch. `model` must outlive the trial.
  Trial(Model& model, const Work& c, std::vector<Token> prompts, Routing* experts = nullptr);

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

// Runs the work once to see.
RoutedExperts CountExperts(Model& model, const Architecture& architecture, const Work& work,
                           const std::vector<Token>& prompts);

// The logits of one greedy run, laid out as protocol::WriteLogits says.
std::vector<float> AllLogits(Model& model, const Work& c, const std::vector<Token>& prompts);

}  // namespace ridgeline
