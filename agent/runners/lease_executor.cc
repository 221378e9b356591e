#include "agent/runners/lease_executor.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "agent/runners/host_lock.h"
#include "agent/runners/supervisor.h"
#include "common/conversions.h"
#include "common/status.h"
#include "common/text.h"

namespace ridgeline {

absl::Status CheckSupport(const v1::Device& device, const v1::Setup& setup) {
  if (!device.unusable().empty()) return absl::FailedPreconditionError(device.unusable());
  if (std::ranges::count(device.precisions(), setup.precision()) == 0) {
    return absl::UnimplementedError(absl::StrCat(device.device_id(), " cannot compute in ",
                                                 setup.precision(), "; it has ",
                                                 absl::StrJoin(device.precisions(), ", ")));
  }
  if (setup.threads() > device.usable_cores()) {
    return absl::UnimplementedError(absl::StrCat(
        "threads (", setup.threads(), ") exceeds the agent's ",
        Counted(device.usable_cores(), "usable core"), "; lower it, or give the agent more cores"));
  }
  return absl::OkStatus();
}

protocol::Load LoadRequest(const protocol::ModelSource& model, const v1::Setup& setup,
                           const v1::Device& device) {
  return {model,
          {.backend = device.backend(),
           .precision = ParsePrecision(setup.precision()),
           .kernels = ParseKernels(setup.kernels()),
           .threads = setup.threads()}};
}

void LeaseExecutor::Execute(const v1::Lease& lease, const LocalDevice& device,
                            LeaseListener& listener, std::stop_token stop) {
  const Task task{stop, [&](const std::string& activity) { listener.SetActivity(activity); }};
  std::vector<v1::Attempt> pending(lease.attempts().begin(), lease.attempts().end());
  v1::Result base;
  const absl::Status status =
      Capture([&] { return Run(lease, device, task, listener, pending, base); });
  if (status.ok()) return;
  Rest();
  if (stop.stop_requested()) return;
  for (const v1::Attempt& attempt : pending) listener.Report(attempt, EndedWith(base, status));
}

absl::Status LeaseExecutor::Run(const v1::Lease& lease, const LocalDevice& device, const Task& task,
                                LeaseListener& listener, std::vector<v1::Attempt>& pending,
                                v1::Result& base) {
  const v1::Setup& setup = lease.setup();
  const std::string& name = setup.model().name();
  RETURN_IF_ERROR(CheckSupport(device.device, setup));
  ASSIGN_OR_RETURN(const protocol::ModelSource model, models_.Obtain(setup.model(), task));
  *base.mutable_shape() = ToProto(model.shape);
  base.set_model_digest(model.digest);
  if (!model.folder.empty() && !Tokenizer::IsIn(model.folder)) base.add_flags("no-tokenizer");

  protocol::Measure measure{.sampling = SamplingOf(lease.method())};
  for (const v1::Attempt& attempt : pending) measure.cases.push_back(FromProto(attempt.work()));

  task.set_activity("waiting for another agent on this machine");
  ASSIGN_OR_RETURN(const Descriptor host_lock, LockHost(task.stop));
  task.set_activity("loading " + name);
  // Loading is no case's own time, so a short timeout does not apply to it.
  const absl::Duration timeout =
      std::max(absl::Seconds(lease.method().timeout_seconds()), absl::Minutes(10));
  if (const absl::Status loaded =
          Load(LoadRequest(model, setup, device.device), device, timeout, task.stop);
      !loaded.ok()) {
    return WithContext(loaded, "cannot load " + name);
  }

  task.set_activity(
      absl::StrCat("measuring ", name, ", ", setup.precision(), ", ", setup.kernels()));
  runner_->Send(measure);
  Supervisor supervisor(std::exchange(pending, {}), base, lease.method(), SystemClock(), listener);
  if (!supervisor.Follow(*runner_, task.stop)) Rest();
  return absl::OkStatus();
}

// A new setup gets a new process, so that nothing of the last one counts as its memory.
absl::Status LeaseExecutor::Load(const protocol::Load& request, const LocalDevice& device,
                                 absl::Duration timeout, std::stop_token stop) {
  if (loaded_ == request && runner_->IsAlive()) return absl::OkStatus();
  Rest();
  ASSIGN_OR_RETURN(runner_, RunnerProcess::Start(device.runner));
  RETURN_IF_ERROR(runner_->Ask(request, timeout, stop).status());
  loaded_ = request;
  return absl::OkStatus();
}

void LeaseExecutor::Rest() {
  loaded_.reset();
  runner_.reset();
}

}  // namespace ridgeline
