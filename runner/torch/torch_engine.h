#pragma once

#include <memory>

#include "runner/measure/engine.h"

namespace ridgeline {

std::unique_ptr<Engine> NewTorchEngine();

}  // namespace ridgeline
