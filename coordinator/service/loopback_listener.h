#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common/rpc/address.h"
#include "common/system/descriptor.h"

namespace ridgeline {

// Accepts connections on loopback, and tells whose each is, which gRPC cannot.
class LoopbackListener {
 public:
  enum class Caller { kOwnUser, kOtherUser, kOverTls };
  // It is given the socket, of which nothing has been read.
  using Take = std::function<void(Caller, int socket)>;

  static absl::StatusOr<std::unique_ptr<LoopbackListener>> Bind(const HostPort& address);

  // Calls `take` on a thread of its own, until the listener is destroyed.
  void Start(Take take);
  int port() const { return port_; }

 private:
  LoopbackListener() = default;
  void Run(const Take& take, const std::stop_token& stop);

  std::vector<Descriptor> sockets_;  // "localhost" may stand for two addresses.
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace ridgeline
