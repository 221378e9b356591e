#pragma once

#include <memory>

#include "runner/measure/engine.h"
#include "runner/torch/operators.h"

namespace ridgeline {

// Loads `weights` as a model that runs on these kernels.
std::unique_ptr<Model> NewTorchModel(const Weights& weights, std::unique_ptr<Operators> operators);

}  // namespace ridgeline
