#include "agent/engines/running_server.h"

#include "common/rpc/address.h"
#include "platform/process/local_sockets.h"

namespace ridgeline {

RunningServer FindRunningServer(const EngineDeclaration& engine) {
  const std::string& url = engine.url;
  const size_t start = url.find("://") + 3;
  const std::string place = url.substr(start, url.find('/', start) - start);
  const HostPort address =
      ParseHostPort(place).value_or(HostPort{place, url.starts_with("https") ? 443 : 80});
  RunningServer found{IsLoopback(address.host) || address.host == "0.0.0.0"};
  if (found.is_on_loopback && !engine.traits.process_name.empty())
    found.processes = ProgramsListeningOn(address.port, engine.traits.process_name);
  found.is_here = !found.processes.empty();
  if (!found.is_here) found.processes = ProcessesListeningOn(address.port);
  return found;
}

}  // namespace ridgeline
