#pragma once

#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

#include "agent/runners/lease_listener.h"
#include "agent/service/result_sender.h"
#include "common/system/service_manager.h"
#include "ridgeline/v1/agent.grpc.pb.h"

namespace ridgeline {

// Renews one lease, on a thread of its own, and hands its results to the sender. A coordinator
// that is away stops nothing; one that says the lease is over does.
class LeaseRenewer : public LeaseListener {
 public:
  struct Context {
    v1::AgentService::Stub& stub;  // These three must outlive the keeper.
    ResultSender& sender;
    const ServiceManager& manager;
    v1::AgentIdentity agent;
    v1::Device device;
    std::function<v1::Host()> describe_host;
    std::stop_token shutdown;
  };

  LeaseRenewer(Context context, const v1::Lease& lease);

  // Requested when the lease is lost or the agent shuts down.
  std::stop_token stop_work() const { return stop_work_.get_token(); }

  void SetActivity(const std::string& activity) override;
  void SetProgress(const v1::Attempt& attempt, double progress) override;
  void Report(const v1::Attempt& attempt, v1::Result result) override;

 private:
  void Renew(std::stop_token stop);

  Context context_;
  std::stop_source stop_work_;
  std::stop_callback<std::function<void()>> on_shutdown_;
  std::mutex mutex_;
  v1::RenewLeaseRequest renewal_;
  std::jthread thread_;
};

}  // namespace ridgeline
