#pragma once

#include <cstdio>
#include <functional>

#include "measure/protocol.h"

namespace ridgeline {

// A runner's end of the pipe protocol. From its making on, the process dies with its parent, and
// whatever it prints goes to stderr.
class AgentPipe {
 public:
  AgentPipe();

  void Emit(const protocol::Event& event);

  // Follows each call of `handle` with Done or, if it throws, Failed. Returns when stdin closes.
  void Serve(const std::function<void(const protocol::Request&)>& handle);

 private:
  std::FILE* events_;
};

}  // namespace ridgeline
