#pragma once

#include <map>
#include <memory>
#include <optional>

#include "measure/protocol.h"
#include "model/text/prompts.h"
#include "runner/sdk/engine.h"
#include "runner/sdk/narrated_tensors.h"
#include "runner/sdk/right_logits.h"

namespace ridgeline {

// As they are stored or seeded. Throws Error.
std::unique_ptr<TensorSource> OpenTensors(const protocol::ModelSource& source);

// One model of a runner, with its tokenizer and its correctness gate. Every call may throw Error.
class HeldModel {
 public:
  // Loads the request's `model`. `engine` must outlive it.
  HeldModel(Engine& engine, protocol::Load request, NarratedTensors::Listener listener);

  const Architecture& shape() const { return weights_->architecture(); }
  const Setup& setup() const { return request_.setup; }
  const FoundTokenizer& tokenizer() const { return tokenizer_; }
  protocol::Loaded Findings();

  // It is loaded again if a trainer has taken its place.
  Model& model();
  // Frees the model first, none of whose batches may live, so that it counts in no peak memory.
  std::unique_ptr<Trainer> NewTrainer();

  // The first call may take as long as loading does.
  RightLogits& reference();
  // The gate's figure. If that passes, it throws unless the late positions do too.
  double LogitErrorOf(const Work& work, const std::vector<Token>& prompts);

 private:
  Engine& engine_;
  protocol::Load request_;
  std::unique_ptr<NarratedTensors> weights_;
  FoundTokenizer tokenizer_;
  std::unique_ptr<Model> model_;
  std::optional<RightLogits> reference_;
  std::map<Work, double> logit_errors_;
};

}  // namespace ridgeline
