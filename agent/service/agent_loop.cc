#include "agent/service/agent_loop.h"

#include "agent/service/lease_keeper.h"
#include "common/channel.h"
#include "common/log.h"
#include "common/status.h"
#include "common/text.h"

namespace ridgeline {
namespace {

using Stub = v1::AgentService::Stub;

constexpr absl::Duration kLongestPoll = absl::Seconds(5);

class Agent {
 public:
  Agent(const AgentOptions& options, const std::shared_ptr<grpc::Channel>& channel,
        LeaseExecutor& executor, std::stop_token stop)
      : options_(options), stub_(channel), executor_(executor), stop_(std::move(stop)) {}

  absl::Status Run() {
    while (!stop_.stop_requested()) {
      const absl::Status status = registered_ ? WorkOnce() : Register();
      if (stop_.stop_requested()) break;
      RETURN_IF_ERROR(Recover(status));
      if (IdleTimeLeft() <= absl::ZeroDuration()) {
        if (!registered_) return WithContext(status, "gave up on " + options_.server);
        LogInfo("exiting, since no sweep needs this agent");
        break;
      }
    }
    v1::SignOffRequest request;
    *request.mutable_agent() = options_.identity;
    Call(stub_, &Stub::SignOff, request, {.timeout = absl::Seconds(2)}).IgnoreError();
    return absl::OkStatus();
  }

 private:
  absl::Duration IdleTimeLeft() const {
    return options_.exit_when_idle.value_or(absl::InfiniteDuration()) -
           (clock_.Monotonic() - last_needed_);
  }

  absl::Status Register() {
    v1::RegisterRequest request;
    *request.mutable_agent() = options_.identity;
    *request.mutable_host() = options_.describe_host();
    for (const LocalDevice& local : options_.devices) *request.add_devices() = local.device;
    RETURN_IF_ERROR(Call(stub_, &Stub::Register, request, {.stop = stop_}).status());
    LogInfo("registered as ", options_.identity.name(), " with ", options_.server);
    registered_ = true;
    return WorkOnce();
  }

  absl::Status WorkOnce() {
    v1::AcquireLeaseRequest request;
    *request.mutable_agent() = options_.identity;
    request.set_wait_seconds(absl::ToDoubleSeconds(std::min(kLongestPoll, IdleTimeLeft())));
    ASSIGN_OR_RETURN(const auto response,
                     Call(stub_, &Stub::AcquireLease, request, {.stop = stop_}));
    if (response.has_lease()) {
      Hold(response.lease());
    } else {
      executor_.Rest();
    }
    if (response.has_lease() || response.work_pending()) last_needed_ = clock_.Monotonic();
    return absl::OkStatus();
  }

  void Hold(const v1::Lease& lease) {
    LocalDevice device;
    device.device.set_device_id(lease.device_id());
    device.device.set_unusable("the agent no longer has this device");
    for (const LocalDevice& local : options_.devices) {
      if (local.device.device_id() == lease.device_id()) device = local;
    }
    LogInfo("sweep ", lease.sweep_id(), ": ", Counted(lease.attempts_size(), "case"), " of ",
            lease.setup().model().name(), " on ", lease.device_id());
    LeaseKeeper keeper({stub_, options_.identity, device.device, options_.describe_host, stop_,
                        options_.exit_when_idle.value_or(absl::InfiniteDuration())},
                       lease);
    executor_.Execute(lease, device, keeper, keeper.stop_work());
  }

  // Returns the errors that trying again cannot mend.
  absl::Status Recover(const absl::Status& status) {
    if (absl::IsAlreadyExists(status) || absl::IsInvalidArgument(status) ||
        absl::IsUnimplemented(status)) {
      return absl::AbortedError(
          absl::StrCat(options_.server, " refused this agent: ", status.message()));
    }
    if (!status.ok()) registered_ = false;
    const bool failing = !status.ok() && !absl::IsNotFound(status);
    if (failing && !was_failing_) {
      LogWarning("cannot reach the coordinator at ", options_.server, " (", status.message(),
                 "); trying again until it answers");
    }
    was_failing_ = failing;
    if (failing) {
      executor_.Rest();
      clock_.Sleep(absl::Milliseconds(500), stop_);
    }
    return absl::OkStatus();
  }

  const AgentOptions& options_;
  Stub stub_;
  LeaseExecutor& executor_;
  std::stop_token stop_;
  Clock& clock_ = SystemClock();
  absl::Duration last_needed_ = clock_.Monotonic();
  bool registered_ = false;
  bool was_failing_ = false;
};

}  // namespace

absl::Status RunAgent(const AgentOptions& options, LeaseExecutor& executor, std::stop_token stop) {
  ASSIGN_OR_RETURN(const auto channel, OpenChannel(options.server));
  return Agent(options, channel, executor, std::move(stop)).Run();
}

}  // namespace ridgeline
