#include "agent/engines/local_server.h"

#include "common/rpc/address.h"
#include "platform/process/local_sockets.h"

namespace ridgeline {

Runners ProcessesOfServer(const std::string& url) {
  const size_t start = url.find("://") + 3;
  const std::string place = url.substr(start, url.find('/', start) - start);
  const HostPort address =
      ParseHostPort(place).value_or(HostPort{place, url.starts_with("https") ? 443 : 80});
  const std::vector<pid_t> found = ProcessesListeningOn(address.port);
  if (found.empty() && IsLoopback(address.host)) return {kUnseenProcess};
  return {found.begin(), found.end()};
}

}  // namespace ridgeline
