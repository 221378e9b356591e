#pragma once

#include <memory>

#include "coordinator/security/authenticator.h"
#include "coordinator/service/commit_queue.h"
#include "coordinator/service/long_calls.h"
#include "coordinator/service/loopback_listener.h"
#include "coordinator/service/metrics.h"
#include "coordinator/service/waiting_room.h"

namespace grpc {
class ServerContextBase;
class ServerCredentials;
class Service;
}  // namespace grpc

namespace ridgeline {

class SweepWatchers;

// What the services hand their calls to. All of it must outlive them.
struct ServiceParts {
  Coordinator& coordinator;
  CommitQueue& queue;
  WaitingRoom& waiting;
  SweepWatchers& watchers;
  LongCalls& streams;
  LongCalls& sql;
  Metrics& metrics;
  Authenticator& authenticator;

  // The authenticator's two, for the call's token.
  absl::Status Confirm(const grpc::ServerContextBase& call) const;
  absl::Status CheckName(const grpc::ServerContextBase& call, const std::string& agent) const;
  // CommitQueue::Run, unless the token was revoked while the call's message was on its way.
  absl::Status RunAs(const grpc::ServerContextBase& call, CommitQueue::Work work) const;
};

std::unique_ptr<grpc::Service> NewAgentService(const ServiceParts& parts);
std::unique_ptr<grpc::Service> NewClientService(const ServiceParts& parts);

// TLS, with the authenticator before every call to any service.
std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(const ServerCertificate& certificate,
                                                            const ServiceParts& parts);
// The same in plain text, where the coordinator's own user needs no token.
std::shared_ptr<grpc::ServerCredentials> LoopbackCredentials(LoopbackListener::Caller caller,
                                                             const ServiceParts& parts);

}  // namespace ridgeline
