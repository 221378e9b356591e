#include "agent/service/agent_loop.h"

#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "agent/runners/load_request.h"
#include "agent/service/lease_renewer.h"
#include "common/rpc/channel.h"
#include "common/system/log.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "measure/columns.h"

namespace ridgeline {
namespace {

using Stub = v1::AgentService::Stub;

constexpr absl::Duration kLongestPoll = absl::Seconds(10);
// For each last word to a coordinator that may be away.
constexpr absl::Duration kFarewell = absl::Seconds(3);

// Devices that take turns on one lease at a time.
struct Lane {
  std::vector<LocalDevice> devices;
  HostUse use = HostUse::kAlone;
};

std::vector<Lane> LanesOf(const std::vector<LocalDevice>& devices, bool parallel_gpus) {
  std::map<std::string, Lane> by_card;
  for (const LocalDevice& local : devices) {
    const bool own = parallel_gpus && local.device.kind() == "discrete-gpu";
    Lane& lane = by_card[own ? local.device.hardware_id() : ""];
    lane.devices.push_back(local);
    lane.use = own ? HostUse::kBesideOtherGpus : HostUse::kAlone;
  }
  std::vector<Lane> lanes;
  lanes.reserve(by_card.size());
  for (auto& [card, lane] : by_card) lanes.push_back(std::move(lane));
  return lanes;
}

bool IsRefusal(const absl::Status& status) {
  return absl::IsAlreadyExists(status) || absl::IsInvalidArgument(status) ||
         absl::IsUnimplemented(status) || absl::IsUnauthenticated(status) ||
         absl::IsPermissionDenied(status);
}

// What a lane remembers between its calls, so that repeating one does no harm.
struct Dealings {
  std::string acquire_key = RandomId();
  std::string lease_to_release;
};

class Agent {
 public:
  Agent(const AgentOptions& options, const std::shared_ptr<grpc::Channel>& channel,
        std::stop_token stop)
      : options_(options),
        stub_(channel),
        stop_(std::move(stop)),
        sender_(Spool(options.spool_folder, options.identity.name()),
                [this](const v1::ReportResultRequest& report, std::stop_token sending) {
                  return Report(report, std::move(sending));
                }) {}

  absl::Status Run() {
    while (!stop_.stop_requested() && !outcome_) {
      stamp_ = options_.driver_stamp();
      devices_ = options_.discover_devices();
      registered_ = false;
      options_.manager.Ready();
      const std::vector<Lane> lanes = LanesOf(devices_, options_.parallel_gpus);
      std::vector<std::jthread> threads;
      threads.reserve(lanes.size());
      for (const Lane& lane : lanes) threads.emplace_back([&] { RunLane(lane); });
    }
    options_.manager.Stopping();
    v1::SignOffRequest request;
    *request.mutable_agent() = options_.identity;
    Call(stub_, &Stub::SignOff, request, {.timeout = kFarewell}).IgnoreError();
    return outcome_.value_or(absl::OkStatus());
  }

 private:
  // A coordinator of another version would misread a result, and says so only on registration.
  absl::Status Report(const v1::ReportResultRequest& report, std::stop_token stop) {
    while (!was_admitted_) {
      if (!SystemClock().Sleep(absl::Milliseconds(20), stop)) return absl::CancelledError("");
    }
    return Call(stub_, &Stub::ReportResult, report, {absl::Minutes(2), std::move(stop)}).status();
  }

  // Returns when the agent is to exit, or a driver has changed.
  void RunLane(const Lane& lane) {
    ModelStore models(options_.models, clock_);
    LeaseExecutor executor(models, options_.probe_passes, lane.use, options_.power);
    Dealings dealings;
    while (!stop_.stop_requested()) {
      options_.manager.StillAlive();
      if (options_.driver_stamp() != stamp_) {
        LogInfo("a driver or a runner has changed, so the devices are probed again");
        break;
      }
      absl::Status status = EnsureRegistered();
      if (status.ok()) status = HandBack(dealings, {.stop = stop_});
      if (status.ok()) status = WorkOnce(lane, executor, dealings);
      if (stop_.stop_requested() || !GoesOnAfter(status)) break;
      if (status.ok() || absl::IsNotFound(status)) continue;
      executor.ReleaseRunners();
      clock_.Sleep(absl::Milliseconds(500), stop_);
    }
    executor.ReleaseRunners();
    // If this fails, the results wait in the spool, and the lease expires.
    if (was_admitted_) HandBack(dealings, {.timeout = kFarewell}).IgnoreError();
  }

  // Results go first, since the end of their lease would rule them out.
  absl::Status HandBack(Dealings& dealings, const CallOptions& call) {
    RETURN_IF_ERROR(sender_.Flush(call.timeout, call.stop));
    if (dealings.lease_to_release.empty()) return absl::OkStatus();
    v1::ReleaseLeaseRequest request;
    *request.mutable_agent() = options_.identity;
    request.set_lease_id(dealings.lease_to_release);
    RETURN_IF_ERROR(Call(stub_, &Stub::ReleaseLease, request, call).status());
    dealings.lease_to_release.clear();
    return absl::OkStatus();
  }

  absl::Duration IdleTimeLeft() {
    const std::scoped_lock lock(mutex_);
    const absl::Duration idle =
        leases_held_ > 0 ? absl::ZeroDuration() : clock_.Monotonic() - last_needed_;
    return options_.exit_when_idle.value_or(absl::InfiniteDuration()) - idle;
  }

  void NoteNeeded(int more_leases) {
    const std::scoped_lock lock(mutex_);
    leases_held_ += more_leases;
    last_needed_ = clock_.Monotonic();
  }

  absl::Status EnsureRegistered() {
    const std::scoped_lock lock(mutex_);
    if (registered_) return absl::OkStatus();
    v1::RegisterRequest request;
    *request.mutable_agent() = options_.identity;
    *request.mutable_host() = options_.describe_host();
    for (const LocalDevice& local : devices_) *request.add_devices() = local.device;
    RETURN_IF_ERROR(Call(stub_, &Stub::Register, request, {.stop = stop_}).status());
    LogInfo("registered as ", Field{col::kAgent, options_.identity.name()}, " with ",
            Field{"server", options_.server});
    options_.manager.Status("registered with " + options_.server);
    was_admitted_ = registered_ = true;
    return absl::OkStatus();
  }

  absl::Status WorkOnce(const Lane& lane, LeaseExecutor& executor, Dealings& dealings) {
    v1::AcquireLeaseRequest request;
    *request.mutable_agent() = options_.identity;
    request.set_idempotency_key(dealings.acquire_key);
    request.set_wait_seconds(absl::ToDoubleSeconds(std::min(kLongestPoll, IdleTimeLeft())));
    for (const LocalDevice& local : lane.devices) request.add_device_ids(local.device.device_id());
    ASSIGN_OR_RETURN(const auto response,
                     Call(stub_, &Stub::AcquireLease, request, {.stop = stop_}));
    if (response.work_pending()) NoteNeeded(0);
    if (!response.has_lease()) {
      executor.ReleaseRunners();
      return absl::OkStatus();
    }
    dealings = {.lease_to_release = response.lease().lease_id()};
    NoteNeeded(+1);
    Hold(response.lease(), executor);
    NoteNeeded(-1);
    return absl::OkStatus();
  }

  void Hold(const v1::Lease& lease, LeaseExecutor& executor) {
    LocalDevice device;
    device.device.set_device_id(lease.device_id());
    device.device.set_unusable("the agent no longer has this device");
    for (const LocalDevice& local : devices_) {
      if (local.device.device_id() == lease.device_id()) device = local;
    }
    for (const v1::Side& side : lease.sides()) {
      LogInfo("sweep ", Field{col::kSweepId, lease.sweep_id()}, ": ",
              Counted(side.attempts_size(), "case"), " of ",
              Field{col::kModel, SubjectOf(side.setup())}, " on ",
              Field{col::kDeviceId, lease.device_id()});
    }
    LeaseRenewer renewer({stub_, sender_, options_.manager, options_.identity, device.device,
                          options_.describe_host, stop_},
                         lease);
    // Or the lease is handed back, so that no result carries the name of a replaced driver.
    if (options_.driver_stamp() == stamp_)
      executor.Execute(lease, device, renewer, renewer.stop_work(),
                       std::bind_front(&Agent::PromptsPart, this, lease.lease_id()));
  }

  absl::StatusOr<std::string> PromptsPart(const std::string& lease_id, const std::string& label,
                                          int part) {
    v1::GetPromptsRequest request;
    *request.mutable_agent() = options_.identity;
    request.set_lease_id(lease_id);
    request.set_prompts(label);
    request.set_part(part);
    for (;;) {
      const auto response = Call(stub_, &Stub::GetPrompts, request, {.stop = stop_});
      if (response.ok()) return response->text();
      if (!absl::IsUnavailable(response.status()) || !clock_.Sleep(absl::Seconds(1), stop_))
        return response.status();
    }
  }

  bool GoesOnAfter(const absl::Status& status) {
    const bool idle = IdleTimeLeft() <= absl::ZeroDuration();
    const std::scoped_lock lock(mutex_);
    if (outcome_) return false;
    const bool failing = !status.ok() && !absl::IsNotFound(status);
    if (IsRefusal(status)) {
      outcome_ = absl::AbortedError(
          absl::StrCat(options_.server, " refused this agent: ", status.message()));
    } else if (idle) {
      if (!failing) LogInfo("exiting, since no sweep needs this agent");
      outcome_ = failing ? WithContext(status, "gave up on " + options_.server) : absl::OkStatus();
    } else if (failing && !was_failing_) {
      LogWarning("the coordinator at ", Field{"server", options_.server}, " is unavailable (",
                 status.message(), "); ", RemedyForSilence(status), ". The agent keeps trying");
      options_.manager.Status("waiting for the coordinator at " + options_.server);
    }
    was_failing_ = failing;
    if (!status.ok()) registered_ = false;
    return !outcome_;
  }

  const AgentOptions& options_;
  Stub stub_;
  std::stop_token stop_;
  std::atomic<bool> was_admitted_ = false;
  ResultSender sender_;
  Clock& clock_ = SystemClock();
  // These two change only while no lane runs.
  std::string stamp_;
  std::vector<LocalDevice> devices_;

  std::mutex mutex_;
  std::optional<absl::Status> outcome_;
  absl::Duration last_needed_ = clock_.Monotonic();
  int leases_held_ = 0;
  bool registered_ = false;
  bool was_failing_ = false;
};

}  // namespace

absl::Status RunAgent(const AgentOptions& options, std::stop_token stop) {
  ASSIGN_OR_RETURN(const auto channel, OpenChannel(options.server, options.token));
  return Agent(options, channel, std::move(stop)).Run();
}

}  // namespace ridgeline
