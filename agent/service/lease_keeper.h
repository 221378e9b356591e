#pragma once

#include <absl/time/time.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "agent/runners/lease_listener.h"
#include "ridgeline/v1/agent.grpc.pb.h"

namespace ridgeline {

// Talks to the coordinator about one lease, on a thread of its own, so that the work never waits
// for the network: it renews the lease, and sends each result until it is acknowledged.
class LeaseKeeper : public LeaseListener {
 public:
  struct Context {
    v1::AgentService::Stub& stub;  // Must outlive the keeper.
    v1::AgentIdentity agent;
    v1::Device device;
    std::function<v1::Host()> describe_host;
    std::stop_token shutdown;  // After this, a result gets one more try.
    absl::Duration patience;   // So it does when the work has been done for this long.
  };

  LeaseKeeper(Context context, const v1::Lease& lease);
  // Waits until every result is delivered or refused, and releases the lease.
  ~LeaseKeeper() override;

  // Requested when the lease is lost or the agent shuts down.
  std::stop_token stop_work() const { return stop_work_.get_token(); }

  void SetActivity(const std::string& activity) override;
  void SetProgress(const v1::Attempt& attempt, double progress) override;
  void Report(const v1::Attempt& attempt, v1::Result result) override;

 private:
  void Keep();
  void Renew(const v1::RenewLeaseRequest& renewal);
  // Returns false if it should be tried again.
  bool Deliver(v1::ReportResultRequest& report);

  Context context_;
  std::chrono::nanoseconds renew_every_;
  std::stop_source stop_work_;
  std::stop_callback<std::function<void()>> on_shutdown_;

  std::mutex mutex_;
  std::condition_variable changed_;
  v1::RenewLeaseRequest renewal_;
  std::deque<v1::ReportResultRequest> outbox_;
  std::optional<absl::Duration> work_done_at_;
  std::thread thread_;
};

}  // namespace ridgeline
