#include <arpa/inet.h>

#include "common/channel.h"
#include "common/clock.h"
#include "common/interrupt.h"
#include "common/log.h"
#include "common/status.h"
#include "coordinator/cli/commands.h"
#include "coordinator/service/server.h"

namespace ridgeline {
namespace {

bool IsLoopback(const std::string& host) {
  in_addr address{};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
  return host == "localhost" || host == "[::1]";
}

}  // namespace

absl::Status Serve(const std::string& database, const std::string& listen) {
  ASSIGN_OR_RETURN(const HostPort address, ParseHostPort(listen));
  if (!IsLoopback(address.host)) {
    return absl::InvalidArgumentError(
        "--listen " + listen +
        " is not a loopback address, and the coordinator has no encryption or access control; use "
        "127.0.0.1:PORT, and reach it from other machines through an SSH tunnel");
  }
  const std::stop_token interrupted = CatchInterrupts();
  ASSIGN_OR_RETURN(const auto server, Server::Start({.database = database, .listen = listen}));
  LogInfo("listening on ", address.host, ":", server->port(), " with the database ", database);
  while (SystemClock().Sleep(absl::Hours(1), interrupted)) {
  }
  LogInfo("stopping");
  return absl::OkStatus();
}

}  // namespace ridgeline
