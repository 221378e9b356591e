#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <string>

#include "coordinator/scheduling/options.h"
#include "coordinator/security/certificates.h"
#include "coordinator/service/route.h"

namespace grpc {
class Channel;
}

namespace ridgeline {

// The coordinator on one database, as a gRPC server. It stops when destroyed.
class Server {
 public:
  struct Options {
    std::string database;
    // HOST:PORT or unix:PATH for agents and clients. A server that listens also schedules, and only
    // one process at a time may do that for a database. If empty, it answers only its own channel.
    std::string listen;
    std::string http;  // HOST:PORT, or empty for none.
    // Gives what to serve there beside /metrics and /healthz.
    std::function<std::vector<Route>(Server&)> pages;
    // Both addresses use TLS, and this process's own user needs a token as the others do. Any
    // address but loopback implies it.
    bool require_token = false;
    std::optional<GivenCertificate> certificate;  // It implies that too.
    // No call will change anything, so the file need not be searched for damage first.
    bool only_reads = false;
    SchedulingOptions scheduling;
    // Called about once a second, unless the thread that commits is stuck.
    std::function<void()> on_tick = [] {};
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options);
  virtual ~Server() = default;

  // The system chooses these if port 0 is asked for.
  virtual int port() const = 0;
  virtual int http_port() const = 0;
  virtual bool requires_token() const = 0;
  virtual std::shared_ptr<grpc::Channel> InProcessChannel() = 0;
  virtual bool HasConnectedDevice() const = 0;
  // Why a write has lately failed. Empty if none has.
  virtual std::string Trouble() const = 0;
};

}  // namespace ridgeline
