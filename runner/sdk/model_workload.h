#pragma once

#include <functional>

#include "runner/sdk/engine.h"
#include "runner/sdk/workload.h"

namespace ridgeline {

// A model and what its cases need. The references must outlive a workload made from it.
struct LoadedModel {
  Model& model;
  const Architecture& shape;
  const Tokenizer* tokenizer;  // Null for a model that has none.
  Formats formats;
  // The correctness gate's figure for a case and its prompts.
  std::function<double(const Work&, const std::vector<Token>&)> logit_error;
};

std::unique_ptr<Workload> NewModelWorkload(LoadedModel loaded, std::vector<Work> cases);

}  // namespace ridgeline
