#include "agent/service/lease_renewer.h"

#include "common/rpc/channel.h"
#include "common/system/clock.h"
#include "common/system/log.h"
#include "common/system/random_id.h"
#include "common/text/text.h"
#include "measure/columns.h"

namespace ridgeline {

LeaseRenewer::LeaseRenewer(Context context, const v1::Lease& lease)
    : context_(std::move(context)),
      on_shutdown_(context_.shutdown, [this] { stop_work_.request_stop(); }) {
  *renewal_.mutable_agent() = context_.agent;
  renewal_.set_lease_id(lease.lease_id());
  thread_ =
      std::jthread([this, period = absl::Seconds(lease.renew_seconds())](std::stop_token stop) {
        while (SystemClock().Sleep(period, stop)) Renew(stop);
      });
}

void LeaseRenewer::SetActivity(const std::string& activity) {
  const std::scoped_lock lock(mutex_);
  renewal_.set_activity(ValidUtf8(activity));
}

void LeaseRenewer::SetProgress(const v1::Attempt& attempt, double progress) {
  const std::scoped_lock lock(mutex_);
  (*renewal_.mutable_progress())[attempt.token()] = progress;
}

void LeaseRenewer::Report(const v1::Attempt& attempt, v1::Result result) {
  if (result.status() != "ok")
    LogInfo("a case ended as ", Field{col::kStatus, result.status()}, ": ", result.error());
  v1::ReportResultRequest report;
  report.set_attempt_token(attempt.token());
  report.set_idempotency_key(RandomId());
  *report.mutable_result() = std::move(result);
  *report.mutable_device() = context_.device;
  *report.mutable_host() = context_.describe_host();
  context_.sender.Add(std::move(report));
}

void LeaseRenewer::Renew(std::stop_token stop) {
  context_.manager.StillAlive();  // A runner that hangs meets its own deadline.
  std::unique_lock lock(mutex_);
  const v1::RenewLeaseRequest renewal = renewal_;
  lock.unlock();
  const absl::Status status = Call(context_.stub, &v1::AgentService::Stub::RenewLease, renewal,
                                   {absl::Seconds(10), std::move(stop)})
                                  .status();
  const bool over = absl::IsFailedPrecondition(status) || absl::IsNotFound(status) ||
                    absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
  if (over && stop_work_.request_stop()) LogInfo("stopping work: ", status.message());
}

}  // namespace ridgeline
