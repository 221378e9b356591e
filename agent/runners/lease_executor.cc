#include "agent/runners/lease_executor.h"

#include <absl/strings/str_cat.h>

#include "agent/devices/memory_budget.h"
#include "agent/runners/ending.h"
#include "agent/runners/load_request.h"
#include "agent/runners/memory_levels.h"
#include "agent/runners/roof_checker.h"
#include "agent/runners/supervisor.h"
#include "agent/telemetry/device_telemetry.h"
#include "common/rpc/conversions.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "measure/memory_needed.h"
#include "measure/quantization.h"

namespace ridgeline {
namespace {

// Loading and probing are no case's own time, so a short timeout does not apply to them.
absl::Duration SetUpTimeout(const v1::Method& method) {
  return std::max(absl::Seconds(method.timeout_seconds()), absl::Minutes(10));
}

// What loading a model, and its reference pass, may each take beyond that. It allows for one slow
// core; a runner that hangs is found long before, by its idleness.
absl::Duration AllowanceFor(const protocol::Load& load) {
  return absl::Seconds(MatrixWeights(load.model.shape) / 5e6);
}

}  // namespace

void LeaseExecutor::Execute(const v1::Lease& lease, const LocalDevice& device,
                            LeaseListener& listener, std::stop_token stop) {
  Execution execution{
      .lease = lease,
      .device = device,
      .listener = listener,
      .task = {stop, [&](const std::string& activity) { listener.SetActivity(activity); }},
      .pending = {lease.attempts().begin(), lease.attempts().end()}};
  const absl::Status status = Capture([&] { return Run(execution); });
  if (status.ok()) return;
  Rest();
  if (stop.stop_requested()) return;
  for (const v1::Attempt& attempt : execution.pending) {
    listener.Report(attempt, EndedWith(execution.base, status));
  }
}

absl::Status LeaseExecutor::Run(Execution& execution) {
  const v1::Lease& lease = execution.lease;
  v1::Setup& setup = execution.setup;
  const Task& task = execution.task;
  RETURN_IF_ERROR(CheckSupport(execution.device.device, setup));
  protocol::ModelSource model;
  if (!IsMatmul(setup)) {
    ASSIGN_OR_RETURN(const ObtainedModel obtained, models_.Obtain(setup.model(), task));
    model = obtained.source;
    *execution.base.mutable_shape() = ToProto(model.shape);
    execution.base.set_model_digest(model.digest);
    for (const std::string& flag : obtained.flags) execution.base.add_flags(flag);
    if (setup.precision().empty()) execution.base.set_precision(obtained.precision);
    RETURN_IF_ERROR(TakeFilesPrecision(obtained, execution.device.device, setup));
  }
  execution.load = LoadRequest(model, setup, execution.device);

  const std::optional<Gpu>& gpu = execution.device.gpu;
  if (use_ == HostUse::kBesideOtherGpus) execution.base.add_flags("parallel-gpus");
  if (gpu && !gpu->parent_uuid.empty()) execution.base.add_flags("mig");

  task.set_activity("waiting for another agent on this machine");
  const std::string card = !gpu ? "" : gpu->uuid.empty() ? gpu->pci_address : gpu->uuid;
  ASSIGN_OR_RETURN(const HostLock host_lock, LockHost(task.stop, use_, card));
  // A new setup gets a new process, so that nothing of the last one counts as its memory.
  const bool same_device = std::exchange(loaded_device_id_, lease.device_id()) == lease.device_id();
  if (!same_device || loaded_ != execution.load || !runner_->IsAlive()) Rest();
  if (!IsMatmul(setup)) SkipWhatCannotFit(execution);
  if (execution.pending.empty()) return absl::OkStatus();

  if (!runner_) {
    ASSIGN_OR_RETURN(runner_, RunnerProcess::Start(execution.device.runner));
  }
  // A hang outside any case ends about as soon as one inside would.
  runner_->set_stall_limit(absl::Seconds(std::max(lease.method().timeout_seconds(), 10.0) +
                                         lease.method().cooldown_seconds()));
  return IsMatmul(setup) ? MeasureMatmul(execution) : MeasureModel(execution);
}

// It gets no verdict, and so needs no ceilings.
absl::Status LeaseExecutor::MeasureMatmul(Execution& execution) {
  RETURN_IF_ERROR(Load(execution));
  if (!MeasureCases(execution, execution.listener)) Rest();
  return absl::OkStatus();
}

absl::Status LeaseExecutor::MeasureModel(Execution& execution) {
  const v1::Lease& lease = execution.lease;
  // Before loading, while there is the most memory to probe with.
  CeilingKeeper keeper = NewCeilingKeeper(execution);
  const auto stored =
      lease.has_ceilings() ? std::optional(FromProto(lease.ceilings())) : std::nullopt;
  RETURN_IF_ERROR(
      WithContext(keeper.Establish(stored, lease.check_ceilings()), "cannot measure the ceilings"));
  RETURN_IF_ERROR(WithContext(Load(execution), "cannot load " + SubjectOf(lease.setup())));
  // A second look some seconds later, in case the first fell in a slow spell of the machine.
  if (keeper.are_new()) RETURN_IF_ERROR(WithContext(keeper.Raise(), "cannot measure the ceilings"));

  RoofChecker checker(keeper, execution.load.setup, execution.listener);
  bool usable = MeasureCases(execution, checker);
  if (usable && checker.holds_results()) {
    const absl::Status raised = keeper.Raise();
    if (!raised.ok()) LogInfo("cannot measure the ceilings again: ", raised.message());
    usable = raised.ok();
  }
  checker.Release();
  if (!usable) Rest();
  return absl::OkStatus();
}

void LeaseExecutor::SkipWhatCannotFit(Execution& execution) {
  const Architecture& shape = execution.load.model.shape;
  const Setup& setup = execution.load.setup;
  std::optional<int64_t> available = runner_
                                         ? MemoryForRunner(files_, execution.device, runner_->pid())
                                         : MemoryBudget(files_, execution.device);
  std::erase_if(execution.pending, [&](const v1::Attempt& attempt) {
    const Work c = FromProto(attempt.work());
    const double needed = MemoryNeededOn(setup.backend, shape, setup.formats(), setup.kernels, c);
    // What the runner holds on an integrated GPU shows only once it has ended.
    if (available && needed > *available && runner_) {
      Rest();
      available = MemoryBudget(files_, execution.device);
    }
    // A case that passes the context is wrong on any machine, and the runner says so.
    if (!available || needed <= *available || ContextOverflow(c, shape)) return false;
    execution.listener.Report(
        attempt,
        EndedWith(execution.base, absl::UnimplementedError(absl::StrCat(
                                      "the case needs about ", HumanBytes(needed),
                                      " of memory, and ", HumanBytes(*available),
                                      " is available; use a smaller batch, sequence or model"))));
    return true;
  });
}

CeilingKeeper LeaseExecutor::NewCeilingKeeper(const Execution& execution) {
  const LocalDevice& local = execution.device;
  const auto levels = [this, &local, threads = execution.load.setup.threads] {
    return threads > 0 ? LevelsToProbe(CacheLevels(files_, AllowedCpus()), threads,
                                       MemoryBudget(files_, local))
                       : GpuLevelsToProbe(local.gpu ? local.gpu->cache_bytes : 0,
                                          MemoryBudget(files_, local));
  };
  const auto run_probes = [=, this,
                           &execution](int64_t passes) -> absl::StatusOr<CeilingKeeper::ProbeRun> {
    execution.task.set_activity("measuring the device's ceilings");
    protocol::Calibrate request{execution.load.setup, levels(), passes};
    // The model may have left no room to probe main memory again.
    const std::optional<int64_t> spare = MemoryBudget(files_, execution.device);
    if (spare && request.levels.back().probe_bytes > *spare) request.levels.pop_back();
    Telemetry telemetry = TelemetryFor(execution.device, files_, runner_->pid());
    auto probed = runner_->AskFor<protocol::Probed>(request, SetUpTimeout(execution.lease.method()),
                                                    execution.task.stop);
    // On a GPU that shows only now. The samples from before loading then stand alone.
    if (absl::IsResourceExhausted(probed.status()) && loaded_)
      return CeilingKeeper::ProbeRun{.contended = true};
    RETURN_IF_ERROR(probed.status());
    return CeilingKeeper::ProbeRun{std::move(probed->samples), telemetry.WasContended()};
  };
  return {levels(), run_probes};
}

absl::Status LeaseExecutor::Load(Execution& execution) {
  if (!loaded_) {
    execution.task.set_activity("loading " + SubjectOf(execution.setup));
    runner_->set_listener([&](const protocol::Progressed& progress) {
      execution.task.set_activity(ActivityText(progress, execution.setup));
    });
    const auto events = runner_->Ask(
        execution.load, SetUpTimeout(execution.lease.method()) + AllowanceFor(execution.load),
        execution.task.stop);
    runner_->set_listener(nullptr);
    RETURN_IF_ERROR(events.status());
    findings_ = {};
    for (const protocol::Event& event : *events) {
      if (const auto* found = std::get_if<protocol::Loaded>(&event)) findings_ = *found;
    }
    loaded_ = execution.load;
  }
  v1::Result& base = execution.base;
  base.mutable_conditions()->insert(findings_.conditions.begin(), findings_.conditions.end());
  if (findings_.perplexity) base.set_perplexity(*findings_.perplexity);
  const auto& facts = execution.device.device.facts();
  if (RecipeOf(execution.load.setup.precision) && facts.contains(kBlockProductsFact))
    base.set_quantization(absl::StrCat(findings_.blocks, " ", facts.at(kBlockProductsFact)));
  return absl::OkStatus();
}

bool LeaseExecutor::MeasureCases(Execution& execution, LeaseListener& listener) {
  const v1::Setup& setup = execution.setup;
  const v1::Method& method = execution.lease.method();
  const std::string activity =
      absl::StrCat("measuring ", SubjectOf(setup), ", ", setup.precision(), ", ", setup.kernels());
  execution.task.set_activity(activity);
  const auto narrate = [&](const protocol::Progressed* progress) {
    execution.task.set_activity(progress != nullptr ? ActivityText(*progress, setup) : activity);
  };
  Telemetry telemetry = TelemetryFor(execution.device, files_, runner_->pid());
  protocol::Measure request{.sampling = SamplingOf(method),
                            .profile = method.profile(),
                            .energy_window_seconds = IsMatmul(setup) || method.skip_energy()
                                                         ? 0
                                                         : telemetry.EnergyWindowSeconds()};
  for (const v1::Attempt& attempt : execution.pending) {
    if (IsMatmul(setup)) {
      request.matmuls.push_back({ParseMatmulKernel(setup.kernels()), attempt.work().warps()});
    } else {
      request.cases.push_back(FromProto(attempt.work()));
    }
  }
  runner_->Send(request);
  return Supervisor(std::exchange(execution.pending, {}), execution.base,
                    {execution.lease, SystemClock(), telemetry, listener,
                     AllowanceFor(execution.load), narrate})
      .Follow(*runner_, execution.task.stop);
}

void LeaseExecutor::Rest() {
  loaded_.reset();
  runner_.reset();
}

}  // namespace ridgeline
