#pragma once

#include <memory>
#include <string_view>

#include "coordinator/security/authenticator.h"
#include "coordinator/service/commit_queue.h"
#include "coordinator/service/metrics.h"
#include "coordinator/service/waiting_room.h"

namespace grpc {
class ServerContextBase;
class ServerCredentials;
class Service;
}  // namespace grpc

namespace ridgeline {

// What the services hand their calls to. All of it must outlive them.
struct ServiceParts {
  Coordinator& coordinator;
  CommitQueue& queue;
  WaitingRoom& waiting;
  Metrics& metrics;
  Authenticator* authenticator;  // Null if no token is needed.

  // Authenticator::Confirm, for the call's token.
  absl::Status Confirm(const grpc::ServerContextBase& call,
                       const std::string* agent = nullptr) const;
};

std::unique_ptr<grpc::Service> NewAgentService(const ServiceParts& parts);
std::unique_ptr<grpc::Service> NewClientService(const ServiceParts& parts);

// TLS, with the authenticator before every call to any service.
std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(const ServerCertificate& certificate,
                                                            const ServiceParts& parts);

}  // namespace ridgeline
