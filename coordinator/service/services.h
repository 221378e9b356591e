#pragma once

#include <memory>

#include "coordinator/service/coordinator.h"

namespace grpc {
class Service;
}

namespace ridgeline {

// The handlers of the two gRPC services. `coordinator` must outlive them.
std::unique_ptr<grpc::Service> NewAgentService(Coordinator& coordinator);
std::unique_ptr<grpc::Service> NewClientService(Coordinator& coordinator);

}  // namespace ridgeline
