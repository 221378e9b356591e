#pragma once

#include <memory>
#include <vector>

#include "runner/measure/engine.h"

namespace ridgeline {

// One case on the device, ready to run again and again. Defines each phase for every engine.
class Trial {
 public:
  // Allocates the case's buffers and does the phase's untimed part. `prompts` is [batch_size,
  // sequence_length]. `model` must outlive the trial.
  Trial(Model& model, const Case& c, std::vector<Token> prompts);

  // One timed run. Returns once the device has finished.
  void Run();

  void TraceInto(std::vector<Span>* spans) { batch_->TraceInto(spans); }

  // After a run of the generate phase, its tokens: [batch_size, new_tokens].
  const std::vector<Token>& generated() const { return generated_; }

 private:
  Case case_;
  std::vector<Token> prompts_;
  std::unique_ptr<Batch> batch_;
  std::vector<Token> generated_;
};

// The logits of one greedy run, laid out as protocol::WriteLogits says.
std::vector<float> AllLogits(Model& model, const Case& c, const std::vector<Token>& prompts);

}  // namespace ridgeline
