#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "runner/sdk/engine.h"
#include "runner/torch/processor.h"

namespace ridgeline {

// Trains inference's graph, by autograd over stock operators. `processor` must outlive it.
std::unique_ptr<Trainer> NewTorchTrainer(const TensorSource& weights, const Setup& setup,
                                         c10::Device device, Processor& processor);

}  // namespace ridgeline
