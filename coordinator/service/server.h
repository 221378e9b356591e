#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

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
    // It runs the sweeps of one `submit` command, and leaves those of `serve` alone.
    bool embedded = false;
  };

  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options);
  virtual ~Server() = default;

  // The TCP port, which the system chooses if `listen` asks for port 0.
  virtual int port() const = 0;
  virtual std::shared_ptr<grpc::Channel> InProcessChannel() = 0;
  virtual bool HasConnectedDevice() const = 0;
};

}  // namespace ridgeline
