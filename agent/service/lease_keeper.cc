#include "agent/service/lease_keeper.h"

#include "agent/runners/supervisor.h"
#include "common/channel.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/random_id.h"
#include "common/text.h"

namespace ridgeline {
namespace {

using Stub = v1::AgentService::Stub;

const CallOptions kBrief = {.timeout = absl::Seconds(5)};

}  // namespace

LeaseKeeper::LeaseKeeper(Context context, const v1::Lease& lease)
    : context_(std::move(context)),
      renew_every_(absl::ToChronoNanoseconds(absl::Seconds(lease.renew_seconds()))),
      on_shutdown_(context_.shutdown, [this] { stop_work_.request_stop(); }) {
  *renewal_.mutable_agent() = context_.agent;
  renewal_.set_lease_id(lease.lease_id());
  thread_ = std::thread([this] { Keep(); });
}

LeaseKeeper::~LeaseKeeper() {
  {
    const std::scoped_lock lock(mutex_);
    work_done_at_ = SystemClock().Monotonic();
  }
  changed_.notify_one();
  thread_.join();
  v1::ReleaseLeaseRequest release;
  release.set_lease_id(renewal_.lease_id());
  // If this is lost, the lease ends when the agent next asks for one, or when it expires.
  Call(context_.stub, &Stub::ReleaseLease, release, kBrief).IgnoreError();
}

void LeaseKeeper::SetActivity(const std::string& activity) {
  const std::scoped_lock lock(mutex_);
  renewal_.set_activity(ValidUtf8(activity));
}

void LeaseKeeper::SetProgress(const v1::Attempt& attempt, double progress) {
  const std::scoped_lock lock(mutex_);
  (*renewal_.mutable_progress())[attempt.token()] = progress;
}

void LeaseKeeper::Report(const v1::Attempt& attempt, v1::Result result) {
  if (result.status() != "ok") LogInfo("a case ended as ", result.status(), ": ", result.error());
  v1::ReportResultRequest report;
  report.set_attempt_token(attempt.token());
  report.set_idempotency_key(RandomId());
  *report.mutable_result() = std::move(result);
  *report.mutable_device() = context_.device;
  *report.mutable_host() = context_.describe_host();
  const std::scoped_lock lock(mutex_);
  outbox_.push_back(std::move(report));
  changed_.notify_one();
}

void LeaseKeeper::Keep() {
  std::unique_lock lock(mutex_);
  auto next_renewal = std::chrono::steady_clock::now() + renew_every_;
  while (!work_done_at_ || !outbox_.empty()) {
    if (std::chrono::steady_clock::now() >= next_renewal) {
      const v1::RenewLeaseRequest renewal = renewal_;
      lock.unlock();
      Renew(renewal);
      lock.lock();
      next_renewal = std::chrono::steady_clock::now() + renew_every_;
    } else if (outbox_.empty()) {
      changed_.wait_until(lock, next_renewal);
    } else {
      v1::ReportResultRequest& report = outbox_.front();  // Adding to a deque does not move it.
      const bool last_try =
          context_.shutdown.stop_requested() ||
          (work_done_at_ && SystemClock().Monotonic() - *work_done_at_ > context_.patience);
      lock.unlock();
      const bool settled = Deliver(report);
      if (!settled) SystemClock().Sleep(absl::Seconds(1), context_.shutdown);
      lock.lock();
      if (settled) outbox_.pop_front();
      if (!settled && last_try) outbox_.clear();  // The coordinator will run those cases again.
    }
  }
}

void LeaseKeeper::Renew(const v1::RenewLeaseRequest& renewal) {
  const absl::Status status = Call(context_.stub, &Stub::RenewLease, renewal, kBrief).status();
  if (!absl::IsFailedPrecondition(status) && !absl::IsNotFound(status)) return;
  if (stop_work_.request_stop()) LogInfo("stopping work: ", status.message());
}

bool LeaseKeeper::Deliver(v1::ReportResultRequest& report) {
  const absl::Status status = Call(context_.stub, &Stub::ReportResult, report, kBrief).status();
  if (status.ok() || absl::IsFailedPrecondition(status) || absl::IsNotFound(status)) return true;
  LogWarning("cannot report a result: ", status.message());
  if (IsTransient(status)) return false;
  // The coordinator will never take this result, so the case fails instead of being run for ever.
  const v1::Result refusal = EndedWith(
      {},
      absl::InternalError(absl::StrCat("the coordinator refused the result: ", status.message())));
  const bool was_refusal = report.result().error() == refusal.error();
  *report.mutable_result() = refusal;
  return was_refusal;
}

}  // namespace ridgeline
