#pragma once

#include <memory>

#include "runner/sdk/engine.h"
#include "runner/torch/host_weights.h"
#include "runner/torch/operators.h"
#include "runner/torch/processor.h"

namespace ridgeline {

struct TorchOptions {
  Processor* processor = &HostProcessor();  // It must outlive the model.
  bool replays = false;  // A batch records each timed pass, and launches it as one.
  Packer packer;
  int64_t multiprocessors = 0;  // That a replayed step's attention is to fill.
};

// Loads `weights` as a model that runs on these kernels.
std::unique_ptr<Model> NewTorchModel(const HostWeights& weights,
                                     std::unique_ptr<Operators> operators,
                                     const TorchOptions& options = {});

}  // namespace ridgeline
