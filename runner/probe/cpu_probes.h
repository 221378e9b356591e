#pragma once

#include "runner/sdk/engine.h"

namespace ridgeline {

// An engine that has the CPU's probes, and runs no model.
std::unique_ptr<Engine> NewCpuProber();

}  // namespace ridgeline
