#pragma once

#include "runner/sdk/engine.h"

namespace ridgeline {

// The whole of a runner's `main`: serves the pipe protocol until stdin closes, and returns the exit
// status. The process dies with its parent. Whatever the engine prints goes to stderr.
int RunnerMain(Engine& engine);

}  // namespace ridgeline
