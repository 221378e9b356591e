#pragma once

#include "engines/support/declaration.h"

namespace ridgeline {

// Is a runner to the agent, until stdin closes, and has the declared engine do the work. All that
// it starts stays in its process group, which the agent pauses and ends as one.
void HostEngine(const EngineDeclaration& engine);

}  // namespace ridgeline
