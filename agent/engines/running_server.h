#pragma once

#include <sys/types.h>

#include <vector>

#include "engines/support/declaration.h"

namespace ridgeline {

// What this machine shows of the server behind a declared URL.
struct RunningServer {
  bool is_on_loopback = false;
  std::vector<pid_t> processes;  // Their load is the case's own.
  bool is_here = false;          // They are the server's own program, and no tunnel.
};

RunningServer FindRunningServer(const EngineDeclaration& engine);

}  // namespace ridgeline
