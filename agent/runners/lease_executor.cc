#include "agent/runners/lease_executor.h"

#include <algorithm>

#include "agent/devices/gpu_inventory.h"
#include "agent/devices/nvidia.h"
#include "agent/engines/engine_discovery.h"
#include "agent/engines/engine_model.h"
#include "agent/runners/ending.h"
#include "agent/runners/group_run.h"
#include "agent/runners/load_request.h"
#include "common/rpc/conversions.h"
#include "common/system/status.h"
#include "measure/keys.h"

namespace ridgeline {
namespace {

bool SpansGpus(const Side& side) {
  return side.through != nullptr && !side.through->further_gpus.empty();
}

void SkipServing(const Execution& execution, Side& side) {
  std::erase_if(side.pending, [&](const v1::Attempt& attempt) {
    if (attempt.work().phase() != Name(Phase::kServe)) return false;
    execution.listener.Report(
        attempt,
        EndedWith(side.base, absl::UnimplementedError("this engine is no server; name one of the "
                                                      "kind llama.cpp or openai under `engines`")));
    return true;
  });
}

// Writes what the set-up's results say of its model.
void NoteModel(const ObtainedModel& model, bool as_stored, Side& side) {
  v1::Result& base = side.base;
  if (model.source.shape.layers > 0) {
    *base.mutable_shape() = ToProto(model.source.shape);
  } else {
    base.set_family(model.label.family);
  }
  base.set_model_digest(model.source.digest);
  for (const std::string& flag : model.flags) base.add_flags(flag);
  if (KeepsUnknownCache(*side.through)) (*base.mutable_conditions())[kKvTypeUnknown] = 1;
  if (RunsOwnCode(*side.through)) {
    if (side.setup.precision().empty()) base.set_precision(model.precision);
    return;
  }
  if (side.setup.precision().empty())
    base.set_precision(as_stored ? model.label.precision : model.precision);
  if (as_stored && base.precision().empty()) base.add_flags(kPrecisionUnknownFlag);
  if (side.setup.precision().empty() || side.setup.precision() == model.precision)
    base.set_quantization(model.label.quantization);
}

// Only the group's own runners live meanwhile.
void RunOnly(const Execution& execution, const SideGroup& group, std::vector<Side>& sides) {
  for (Side& side : sides) {
    if (std::ranges::count(group.sides, &side) == 0) side.runner.reset();
  }
  RunGroup(execution, group);
}

void MeasureSides(const Execution& execution, std::vector<Side>& sides) {
  // Under the host's lock, when no other agent has the limit lowered.
  for (Side& side : sides) {
    if (const int64_t watts = side.setup.power_limit_w(); watts > 0)
      execution.Try(side,
                    [&] { return PowerLimiter::Check(execution.power, *side.through, watts); });
  }
  const std::vector<SideGroup> groups =
      GroupsThatFit(sides, SkipWhatCannotFit(execution, sides), execution.is_exclusive);
  for (const SideGroup& group : groups) {
    for (Side* side : group.sides) {
      if (groups.size() > 1) side->base.add_flags(kApartFlag);
    }
    RunOnly(execution, group, sides);
    // What ran out of memory all the same gets the device to itself.
    for (Side* side : group.sides) {
      if (side->pending.empty()) continue;
      if (group.sides.size() > 1) side->base.add_flags(kApartFlag);
      side->runner.reset();
      RunOnly(execution, {.sides = {side}}, sides);
    }
  }
}

}  // namespace

void LeaseExecutor::Execute(const v1::Lease& lease, const LocalDevice& device,
                            LeaseListener& listener, std::stop_token stop) {
  const Execution execution{
      .lease = lease,
      .device = device,
      .files = files_,
      .listener = listener,
      .task = {stop, [&](const std::string& activity) { listener.SetActivity(activity); }},
      .probe_passes = probe_passes_,
      .power = power_,
      .is_exclusive = device.gpu && device.device.backend() == "cuda" &&
                      TakesOneProcess(*device.gpu, LocateNvml(files_, kNvmlLibrary))};
  if (execution.is_exclusive) ReleaseRunners();
  std::vector<Side> sides;
  for (const v1::Side& leased : lease.sides()) {
    Side& side = sides.emplace_back(Side{.leased = leased});
    execution.Try(side, [&] { return ObtainModel(execution, side); });
  }
  HandOutRunners(execution, sides);
  if (std::ranges::all_of(sides, [](const Side& side) { return side.pending.empty(); })) return;

  const absl::Status status = Capture([&]() -> absl::Status {
    listener.SetActivity("waiting for another agent on this machine");
    const std::optional<Gpu>& gpu = device.gpu;
    const std::string card = !gpu ? "" : gpu->uuid.empty() ? gpu->pci_address : gpu->uuid;
    ASSIGN_OR_RETURN(
        const HostLock host_lock,
        LockHost(stop, std::ranges::any_of(sides, SpansGpus) ? HostUse::kAlone : use_, card));
    MeasureSides(execution, sides);
    return absl::OkStatus();
  });
  for (Side& side : sides) {
    execution.Try(side, [&]() -> const absl::Status& { return status; });
    if (side.runner && !stop.stop_requested() && !execution.is_exclusive)
      kept_.push_back(std::move(side.runner));
  }
}

absl::Status LeaseExecutor::ObtainModel(const Execution& execution, Side& side) {
  v1::Setup& setup = side.setup;
  ASSIGN_OR_RETURN(side.through, ThroughEngine(execution.device, setup.engine()));
  const LocalDevice& through = *side.through;
  const v1::Device& device = through.device;
  if (through.engine) {
    side.base.set_engine_version(device.engine_version());
    side.base.set_engine_declaration(DeclarationText(*through.engine));
  }
  RETURN_IF_ERROR(CheckSupport(device, setup));
  RETURN_IF_ERROR(CheckEngineSupport(through, setup));
  if (!IsServer(through)) SkipServing(execution, side);
  if (side.pending.empty()) return absl::OkStatus();
  bool as_stored = false;
  protocol::ModelSource model;
  if (!IsMatmul(setup)) {
    ASSIGN_OR_RETURN(const ObtainedModel obtained,
                     ObtainFor(through, setup.model(), models_, execution.task));
    model = obtained.source;
    as_stored = LeavesPrecisionOpen(through, setup, obtained);
    NoteModel(obtained, as_stored, side);
    if (as_stored) setup.set_precision(Name(Precision::kFp16));  // For llama.cpp's usual KV type.
    RETURN_IF_ERROR(TakeFilesPrecision(obtained, device, setup));
  }
  side.load = LoadRequest(model, setup, through);
  side.load.as_stored = as_stored;
  if (setup.model().has_shape()) side.load.named_shape = FromProto(setup.model().shape());
  if (!setup.draft().empty()) {
    const absl::StatusOr<ObtainedModel> draft = models_.Obtain(setup.draft_model(), execution.task);
    RETURN_IF_ERROR(WithContext(draft.status(), "cannot get the draft"));
    side.load.draft = draft->source;
    side.load.draft_tokens = setup.draft_tokens();
    if (side.knows_model())
      *side.base.mutable_shape()->mutable_draft() = ToProto(draft->source.shape);
  }
  if (SpansGpus(side)) side.base.add_flags(kSeveralGpusFlag);

  const std::optional<Gpu>& gpu = execution.device.gpu;
  if (use_ == HostUse::kBesideOtherGpus) side.base.add_flags("parallel-gpus");
  if (gpu && !gpu->parent_uuid.empty()) side.base.add_flags("mig");
  return absl::OkStatus();
}

void LeaseExecutor::HandOutRunners(const Execution& execution, std::vector<Side>& sides) {
  const std::string& device_id = execution.lease.device_id();
  if (std::exchange(kept_device_id_, device_id) != device_id) ReleaseRunners();
  for (std::unique_ptr<LiveRunner>& runner : std::exchange(kept_, {})) {
    if (runner->channel() == nullptr || !runner->channel()->IsAlive()) continue;
    const auto taker = std::ranges::find_if(sides, [&](const Side& side) {
      return !side.runner && !side.pending.empty() && runner->loaded() == side.load;
    });
    if (taker != sides.end()) taker->runner = std::move(runner);
  }
}

}  // namespace ridgeline
