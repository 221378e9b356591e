#pragma once

#include <functional>
#include <memory>

#include "runner/sdk/engine.h"

namespace ridgeline {

// Loads other weights onto the device and the kernels of the model that is being checked.
using ModelLoader = std::function<std::unique_ptr<Model>(const TensorSource&)>;

// The gate for the positions that a model's own reference is too slow to reach. A seeded model of
// one layer, with the attention of `shape`, runs at the case's length and batch. Throws Error if
// any one position is past the precision's tolerance.
void CheckLatePositions(const ModelLoader& load, const Architecture& shape, const Work& c,
                        const Formats& formats);

}  // namespace ridgeline
