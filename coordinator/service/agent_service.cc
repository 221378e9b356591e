#include <algorithm>

#include "common/channel.h"
#include "common/status.h"
#include "coordinator/service/services.h"
#include "ridgeline/v1/agent.grpc.pb.h"

namespace ridgeline {
namespace {

using grpc::ServerContext;

class AgentService : public v1::AgentService::Service {
 public:
  explicit AgentService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status Register(ServerContext*, const v1::RegisterRequest* request,
                        v1::RegisterResponse*) override {
    const absl::Status status = coordinator_.fleet.Register(*request);
    return Changed(status.ok() ? coordinator_.sweeps.StartWaitingSweeps() : status);
  }

  grpc::Status AcquireLease(ServerContext* context, const v1::AcquireLeaseRequest* request,
                            v1::AcquireLeaseResponse* response) override {
    return ToGrpc(WaitForLease(*context, *request, *response));
  }

  grpc::Status RenewLease(ServerContext*, const v1::RenewLeaseRequest* request,
                          v1::RenewLeaseResponse*) override {
    // A lease outlives a restart of the coordinator, though its agent's registration does not.
    coordinator_.fleet.Touch(request->agent()).IgnoreError();
    return ToGrpc(coordinator_.leases.Renew(*request));
  }

  grpc::Status ReportResult(ServerContext*, const v1::ReportResultRequest* request,
                            v1::ReportResultResponse*) override {
    return Changed(coordinator_.leases.Report(*request));
  }

  grpc::Status ReleaseLease(ServerContext*, const v1::ReleaseLeaseRequest* request,
                            v1::ReleaseLeaseResponse*) override {
    return Changed(coordinator_.leases.Release(request->lease_id()));
  }

  grpc::Status SignOff(ServerContext*, const v1::SignOffRequest* request,
                       v1::SignOffResponse*) override {
    return ToGrpc(coordinator_.fleet.SignOff(request->agent()));
  }

 private:
  grpc::Status Changed(const absl::Status& status) {
    coordinator_.changes.Notify();
    return ToGrpc(status);
  }

  absl::Status WaitForLease(const ServerContext& context, const v1::AcquireLeaseRequest& request,
                            v1::AcquireLeaseResponse& response) {
    const absl::Duration deadline =
        coordinator_.clock.Monotonic() +
        std::min(absl::Seconds(request.wait_seconds()), absl::Seconds(10));
    while (!context.IsCancelled()) {
      const uint64_t seen = coordinator_.changes.version();
      RETURN_IF_ERROR(coordinator_.fleet.Touch(request.agent()));
      ASSIGN_OR_RETURN(response, coordinator_.leases.Acquire(
                                     request.agent().name(),
                                     {request.device_ids().begin(), request.device_ids().end()}));
      const absl::Duration left = deadline - coordinator_.clock.Monotonic();
      if (response.has_lease() || left <= absl::ZeroDuration()) return absl::OkStatus();
      // Each second too, since expiries and other processes change the queue without a signal.
      if (!coordinator_.changes.Wait(seen, std::min(left, absl::Seconds(1)))) break;
    }
    return absl::UnavailableError("the coordinator is stopping");
  }

  Coordinator& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewAgentService(Coordinator& coordinator) {
  return std::make_unique<AgentService>(coordinator);
}

}  // namespace ridgeline
