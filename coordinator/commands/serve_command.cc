#include <sys/resource.h>

#include "common/rpc/address.h"
#include "common/system/clock.h"
#include "common/system/log.h"
#include "common/system/service_manager.h"
#include "common/system/status.h"
#include "coordinator/commands/commands.h"
#include "platform/process/signals.h"

namespace ridgeline {
namespace {

// Each agent takes a descriptor, and the usual soft limit is 1,024.
void AllowManyConnections() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string WithPort(const std::string& address, int port) {
  return absl::StrCat(ParseHostPort(address)->host, ":", port);
}

}  // namespace

absl::Status Serve(Server::Options options) {
  const ServiceManager manager;
  options.pages = DashboardRoutes;
  options.on_tick = [manager] { manager.StillAlive(); };
  RETURN_IF_ERROR(ParseHostPort(options.listen).status());
  const std::stop_token interrupted = CatchInterrupts();
  IgnoreBrokenPipes();
  AllowManyConnections();
  ASSIGN_OR_RETURN(const auto server, Server::Start(options));
  if (server->requires_token())
    LogInfo("every caller needs a token from `coordinator token create`, and uses TLS");
  if (!options.http.empty()) {
    LogInfo("serving ", Field{"url", (server->requires_token() ? "https://" : "http://") +
                                         WithPort(options.http, server->http_port())});
  }
  LogInfo("listening on ", Field{"address", WithPort(options.listen, server->port())},
          " with the database ", Field{"database", options.database});
  manager.Status("listening on " + WithPort(options.listen, server->port()));
  manager.Ready();
  while (SystemClock().Sleep(absl::Hours(1), interrupted)) {
  }
  manager.Stopping();
  LogInfo("stopping");
  return absl::OkStatus();
}

}  // namespace ridgeline
