#include "agent/runners/lease_executor.h"

#include <algorithm>

#include "agent/engines/engine_discovery.h"
#include "agent/engines/engine_model.h"
#include "agent/health/health_run.h"
#include "agent/runners/ending.h"
#include "agent/runners/group_run.h"
#include "agent/runners/load_request.h"
#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "common/text/text.h"
#include "measure/keys.h"
#include "platform/machine/gpu_inventory.h"
#include "platform/machine/nvidia.h"

namespace ridgeline {
namespace {

bool SpansGpus(const LeasedSetup& leased) {
  return leased.through != nullptr && !leased.through->further_gpus.empty();
}

bool ChecksHealth(const v1::Side& side) { return side.setup().workload() == kHealthWorkload; }

void SkipServing(const Execution& execution, LeasedSetup& leased) {
  std::erase_if(leased.pending, [&](const v1::Attempt& attempt) {
    if (!TraitsOfPhase(attempt.work().phase()).needs_server) return false;
    execution.listener.Report(
        attempt, EndedWith(leased.base, absl::UnimplementedError(
                                            "this engine is no server; name one of the "
                                            "kind llama.cpp, ollama or openai under `engines`")));
    return true;
  });
}

// Writes what the set-up's results say of its model.
void NoteModel(const ObtainedModel& model, bool as_stored, LeasedSetup& leased) {
  v1::Result& base = leased.base;
  if (model.source.shape.layers > 0) {
    *base.mutable_shape() = ToProto(model.source.shape);
  } else {
    base.set_family(model.label.family);
  }
  if (!base.has_shape() || as_stored) {
    const absl::StatusOr<Ledger> ledger = LedgerAsHeld(*leased.through, leased.setup, model);
    if (ledger.ok()) {
      base.mutable_shape()->set_ledger(LedgerText(leased.ledger.emplace(*ledger)));
    } else {
      base.set_cost_note(ValidUtf8(ledger.status().message()));
    }
  }
  base.set_model_digest(model.source.digest);
  for (const std::string& flag : model.flags) base.add_flags(flag);
  if (leased.through->traits().hides_kv_type) (*base.mutable_conditions())[kKvTypeUnknown] = 1;
  if (!leased.through->traits().is_hosted) {
    if (leased.setup.precision().empty()) base.set_precision(model.precision);
    return;
  }
  if (leased.setup.precision().empty())
    base.set_precision(as_stored ? model.label.precision : model.precision);
  if (as_stored && base.precision().empty()) base.add_flags(kPrecisionUnknownFlag);
  if (leased.setup.precision().empty() || leased.setup.precision() == model.precision)
    base.set_quantization(model.label.quantization);
}

// Only the group's own runners live meanwhile.
void RunOnly(const Execution& execution, const SetupGroup& group,
             std::vector<LeasedSetup>& setups) {
  for (LeasedSetup& leased : setups) {
    if (std::ranges::count(group.setups, &leased) == 0) leased.runner.reset();
  }
  RunGroup(execution, group);
}

void MeasureSetups(const Execution& execution, std::vector<LeasedSetup>& setups) {
  // Under the host's lock, when no other agent has the limit lowered.
  for (LeasedSetup& leased : setups) {
    if (const int64_t watts = leased.setup.power_limit_w(); watts > 0)
      execution.Try(leased,
                    [&] { return PowerLimiter::Check(execution.power, *leased.through, watts); });
  }
  const std::vector<SetupGroup> groups =
      GroupsThatFit(setups, SkipWhatCannotFit(execution, setups), execution.is_exclusive);
  for (const SetupGroup& group : groups) {
    for (LeasedSetup* leased : group.setups) {
      if (groups.size() > 1) leased->base.add_flags(kApartFlag);
    }
    RunOnly(execution, group, setups);
    // What ran out of memory all the same gets the device to itself.
    for (LeasedSetup* leased : group.setups) {
      if (leased->pending.empty()) continue;
      if (group.setups.size() > 1) leased->base.add_flags(kApartFlag);
      leased->runner.reset();
      RunOnly(execution, {.setups = {leased}}, setups);
    }
  }
}

}  // namespace

void LeaseExecutor::Execute(const v1::Lease& lease, const LocalDevice& device,
                            LeaseListener& listener, std::stop_token stop,
                            FetchPrompts fetch_prompts) {
  const Execution execution{
      .lease = lease,
      .device = device,
      .files = files_,
      .listener = listener,
      .task = {stop, [&](const std::string& activity) { listener.SetActivity(activity); }},
      .probe_passes = probe_passes_,
      .power = power_,
      .is_exclusive = device.gpu && device.device.backend() == "cuda" &&
                      TakesOneProcess(*device.gpu, LocateNvml(files_, kNvmlLibrary)),
      .fetch_prompts = std::move(fetch_prompts)};
  if (std::ranges::any_of(lease.sides(), ChecksHealth)) {
    ReleaseRunners();
    return ReportHealth(execution, lease.sides(0));
  }
  if (execution.is_exclusive) ReleaseRunners();
  std::vector<LeasedSetup> setups;
  for (const v1::Side& given : lease.sides()) {
    LeasedSetup& leased = setups.emplace_back(LeasedSetup{.given = given});
    execution.Try(leased, [&] { return ObtainModel(execution, leased); });
  }
  HandOutRunners(execution, setups);
  if (std::ranges::all_of(setups, [](const LeasedSetup& leased) { return leased.pending.empty(); }))
    return;

  const absl::Status status = Capture([&]() -> absl::Status {
    listener.SetActivity("waiting for another agent on this machine");
    ASSIGN_OR_RETURN(const HostLock host_lock,
                     LockHost(stop, std::ranges::any_of(setups, SpansGpus) ? HostUse::kAlone : use_,
                              device.card()));
    MeasureSetups(execution, setups);
    return absl::OkStatus();
  });
  for (LeasedSetup& leased : setups) {
    execution.Try(leased, [&]() -> const absl::Status& { return status; });
    if (leased.runner && !stop.stop_requested() && !execution.is_exclusive)
      kept_.push_back(std::move(leased.runner));
  }
}

absl::Status LeaseExecutor::ObtainModel(const Execution& execution, LeasedSetup& leased) {
  v1::Setup& setup = leased.setup;
  ASSIGN_OR_RETURN(leased.through, ThroughEngine(execution.device, setup.engine()));
  const LocalDevice& through = *leased.through;
  const v1::Device& device = through.device;
  if (through.engine) {
    leased.base.set_engine_version(device.engine_version());
    leased.base.set_engine_declaration(DeclarationText(*through.engine));
  }
  RETURN_IF_ERROR(CheckSupport(device, setup));
  RETURN_IF_ERROR(CheckEngineSupport(through, setup));
  RETURN_IF_ERROR(CheckSettings(execution.device.device, setup));
  if (!through.traits().is_server) SkipServing(execution, leased);
  if (leased.pending.empty()) return absl::OkStatus();
  bool as_stored = false;
  protocol::ModelSource model;
  if (HasModel(setup)) {
    ASSIGN_OR_RETURN(const ObtainedModel obtained,
                     ObtainFor(through, setup, models_, execution.task));
    model = obtained.source;
    as_stored = LeavesPrecisionOpen(through, setup, obtained);
    NoteModel(obtained, as_stored, leased);
    if (as_stored) setup.set_precision(Name(Precision::kFp16));  // For llama.cpp's usual KV type.
    RETURN_IF_ERROR(TakeFilesPrecision(obtained, device, setup));
  }
  leased.load = LoadRequest(model, setup, through);
  leased.load.as_stored = as_stored;
  leased.load.prompts = setup.prompts();
  leased.load.settings = setup.settings();
  if (setup.model().has_shape()) leased.load.named_shape = FromProto(setup.model().shape());
  if (!setup.draft().empty()) {
    const absl::StatusOr<ObtainedModel> draft = models_.Obtain(setup.draft_model(), execution.task);
    RETURN_IF_ERROR(WithContext(draft.status(), "cannot get the draft"));
    leased.load.draft = draft->source;
    leased.load.draft_tokens = setup.draft_tokens();
    if (leased.knows_architecture())
      *leased.base.mutable_shape()->mutable_draft() = ToProto(draft->source.shape);
  }
  if (SpansGpus(leased)) leased.base.add_flags(kSeveralGpusFlag);

  const std::optional<Gpu>& gpu = execution.device.gpu;
  if (use_ == HostUse::kBesideOtherGpus) leased.base.add_flags("parallel-gpus");
  if (gpu && !gpu->parent_uuid.empty()) leased.base.add_flags("mig");
  return absl::OkStatus();
}

void LeaseExecutor::HandOutRunners(const Execution& execution, std::vector<LeasedSetup>& setups) {
  const std::string& device_id = execution.lease.device_id();
  if (std::exchange(kept_device_id_, device_id) != device_id) ReleaseRunners();
  // A process that a quick search has found fast would bring its luck along.
  const bool is_quick = execution.lease.method().skip_ceilings();
  if (std::exchange(kept_from_quick_lease_, is_quick) && !is_quick) ReleaseRunners();
  for (std::unique_ptr<LiveRunner>& runner : std::exchange(kept_, {})) {
    if (runner->channel() == nullptr || !runner->channel()->IsAlive()) continue;
    const auto taker = std::ranges::find_if(setups, [&](const LeasedSetup& leased) {
      return !leased.runner && !leased.pending.empty() && runner->loaded() == leased.load;
    });
    if (taker != setups.end()) taker->runner = std::move(runner);
  }
}

}  // namespace ridgeline
