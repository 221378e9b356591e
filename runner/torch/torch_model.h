#pragma once

#include <memory>

#include "runner/sdk/engine.h"
#include "runner/torch/operators.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// Whether a batch launches its kernels one by one, or records each pass and replays it.
enum class Launching { kEager, kReplayed };

// Loads `weights` as a model that runs on these kernels. `processor` must outlive it.
std::unique_ptr<Model> NewTorchModel(const TensorSource& weights,
                                     std::unique_ptr<Operators> operators,
                                     Processor& processor = HostProcessor(),
                                     Launching launching = Launching::kEager);

}  // namespace ridgeline
