#pragma once

#include <functional>

#include "runner/measure/engine.h"
#include "runner/measure/workload.h"

namespace ridgeline {

// A model and what its cases need. The references must outlive a workload made from it.
struct LoadedModel {
  Model& model;
  const Shape& shape;
  const Tokenizer* tokenizer;  // Null for a model that has none.
  Precision precision;
  // The correctness gate's figure for a case and its prompts.
  std::function<double(const Case&, const std::vector<Token>&)> logit_error;
};

std::unique_ptr<Workload> NewGpt2Workload(LoadedModel loaded, std::vector<Case> cases);

}  // namespace ridgeline
