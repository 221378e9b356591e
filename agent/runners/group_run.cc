#include "agent/runners/group_run.h"

#include <absl/strings/str_cat.h>

#include <list>
#include <map>
#include <ranges>

#include "agent/counters/gpu_counters.h"
#include "agent/engines/engine_model.h"
#include "agent/engines/local_server.h"
#include "agent/runners/arithmetics.h"
#include "agent/runners/ceiling_turns.h"
#include "agent/runners/held_profiles.h"
#include "agent/runners/load_request.h"
#include "agent/runners/probers.h"
#include "agent/runners/roof_checker.h"
#include "agent/runners/turn_taking.h"
#include "agent/telemetry/device_telemetry.h"
#include "common/rpc/conversions.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "measure/keys.h"
#include "measure/pace.h"
#include "measure/quantization.h"
#include "measure/roofline.h"

namespace ridgeline {
namespace {

class GroupRun {
 public:
  GroupRun(const Execution& execution, const SideGroup& group)
      : execution_(execution), method_(execution.lease.method()), group_(group) {}

  void Run() {
    for (const Side* side : group_.sides) {
      if (side->through->engine && side->through->engine->is_remote())
        server_ = ProcessesOfServer(side->through->engine->url);
    }
    // Before loading, while there is the most memory to probe with.
    ForEachSide(&GroupRun::EstablishCeilings);
    if (execution_.is_exclusive) ForEachSide(&GroupRun::LookAgain);
    ForEachSide(&GroupRun::Load);
    ForEachSide(&GroupRun::LookAgain);
    ForEachSide(&GroupRun::Prepare);
    Measure();
    CountOperators();
    for (auto& [side, attempts] : crowded_out_) side->pending = std::move(attempts);
  }

 private:
  // Set-ups that agree in these have the same ceilings.
  using CeilingsKey = std::pair<Precision, int>;
  static CeilingsKey KeyOf(const Side& side) {
    return {side.load.setup.precision, side.load.setup.threads};
  }

  void ForEachSide(absl::Status (GroupRun::*step)(Side&)) {
    for (Side* side : group_.sides) {
      execution_.Try(*side, [&] {
        absl::Status status = (this->*step)(*side);
        if (!absl::IsResourceExhausted(status) || LiveRunners().size() < 2) return status;
        crowded_out_[side] = std::exchange(side->pending, {});
        side->runner.reset();
        return absl::OkStatus();
      });
    }
  }

  Runners LiveRunners() const {
    Runners pids = server_;
    for (const Side* side : group_.sides) {
      if (IsLive(side->runner)) pids.insert(side->runner->channel()->pid());
    }
    pids.merge(probers_.pids());
    return pids;
  }

  // The ceilings are those at the device's own power limit. A running server leaves the probes no
  // turn on an exclusive card.
  bool IsJudged(const Side& side) const {
    const LocalDevice* const prober = probers_.device();
    const bool is_remote = side.through->engine && side.through->engine->is_remote();
    return side.knows_model() && side.setup.power_limit_w() == 0 && !side.load.as_stored &&
           side.through->further_gpus.empty() && !(execution_.is_exclusive && is_remote) &&
           std::ranges::count(side.base.flags(), kPartlyOnCpuFlag) == 0 && prober != nullptr &&
           std::ranges::count(prober->device.precisions(), side.setup.precision()) > 0;
  }

  // For reading all of a model's weights, on one slow core. A runner that hangs is found long
  // before, by its idleness.
  Vigil Narrated(const Side& side) const {
    Vigil vigil = execution_.Patient();
    vigil.patience += absl::Seconds(MatrixWeights(side.load.model.shape) / 5e6);
    if (side.through->engine) vigil.patience += absl::Seconds(side.through->engine->start_seconds);
    vigil.hear = [this, &side](const protocol::Event& event) {
      if (const auto* progress = std::get_if<protocol::Progressed>(&event))
        execution_.task.set_activity(ActivityText(*progress, side.setup));
    };
    return vigil;
  }

  CeilingKeeper::RunProbes ProbesOf(const Side& side, const std::string& arithmetic = "") {
    return [this, &side, arithmetic](int64_t passes) -> absl::StatusOr<CeilingKeeper::ProbeRun> {
      auto run = probers_.Calibrate(side.load.setup, arithmetic, passes, LiveRunners());
      // A GPU shows only now that the models have left no room. Earlier samples then stand alone.
      const auto is_loaded = [](const Side* any) { return any->runner && any->runner->loaded(); };
      if (absl::IsResourceExhausted(run.status()) && std::ranges::any_of(group_.sides, is_loaded))
        return CeilingKeeper::ProbeRun{.contended = true};
      return run;
    };
  }

  absl::Status EstablishCeilings(Side& side) {
    if (!IsJudged(side)) return absl::OkStatus();
    const CeilingsKey key = KeyOf(side);
    if (!keepers_.contains(key)) {
      CeilingKeeper keeper(probers_.LevelsFor(key.second), execution_.probe_passes, ProbesOf(side));
      const v1::Side& leased = side.leased;
      const auto stored =
          leased.has_ceilings() ? std::optional(FromProto(leased.ceilings())) : std::nullopt;
      RETURN_IF_ERROR(WithContext(keeper.Establish(stored, leased.check_ceilings()),
                                  "cannot measure the ceilings"));
      if (keeper.are_new()) seen_once_.insert(key);
      keepers_.emplace(key, std::move(keeper));
    }
    const std::vector<std::string> names =
        ArithmeticsOf(*side.through, side.load, probers_.device()->device.backend());
    side.base.mutable_arithmetics()->Assign(names.begin(), names.end());
    for (const std::string& name : names | std::views::drop(1))
      RETURN_IF_ERROR(WithContext(keepers_.at(key).Include(name, ProbesOf(side, name)),
                                  "cannot measure the ceiling in " + name));
    return absl::OkStatus();
  }

  absl::Status Load(Side& side) {
    LocalDevice through = *side.through;
    // From the ceilings, so that all sides cut their passes alike.
    const auto keeper = keepers_.find(KeyOf(side));
    const double flops = keeper != keepers_.end() ? keeper->second.ceilings().flops_per_second
                                                  : side.leased.ceilings().flops_per_second();
    if (flops > 0 && RunsOwnCode(through) && through.device.backend() == "vulkan")
      through.runner.environment[kDeviceFlopsVariable] = absl::StrCat(flops);
    RETURN_IF_ERROR(execution_.Start(side.runner, through));
    execution_.task.set_activity("loading " + SubjectOf(side.setup));
    const absl::StatusOr<protocol::Loaded> found = side.runner->Load(side.load, Narrated(side));
    if (!found.ok()) return WithContext(found.status(), "cannot load " + SubjectOf(side.setup));
    side.base.mutable_conditions()->insert(found->conditions.begin(), found->conditions.end());
    if (found->perplexity) side.base.set_perplexity(*found->perplexity);
    const auto& facts = side.through->device.facts();
    if (!found->blocks.empty()) side.base.set_quantization(found->blocks);
    if (!found->blocks.empty() && facts.contains(kBlockProductsFact))
      absl::StrAppend(side.base.mutable_quantization(), " ", facts.at(kBlockProductsFact));
    if (side.through->engine && side.load.setup.precision == Precision::kInt8 &&
        facts.contains(kQuantizationFact))
      side.base.set_quantization(facts.at(kQuantizationFact));
    return absl::OkStatus();
  }

  // Some seconds after the first look, in case that fell in a slow spell of the machine.
  absl::Status LookAgain(Side& side) {
    if (seen_once_.erase(KeyOf(side)) == 0) return absl::OkStatus();
    return WithContext(keepers_.at(KeyOf(side)).Raise(), "cannot measure the ceilings");
  }

  absl::Status Prepare(Side& side) {
    protocol::Prepare request{.sampling = SamplingOf(method_)};
    for (const v1::Attempt& attempt : side.pending) {
      if (IsMatmul(side.setup)) {
        request.matmuls.push_back(
            {ParseMatmulKernel(side.setup.kernels()), attempt.work().warps()});
      } else {
        request.cases.push_back(FromProto(attempt.work()));
      }
    }
    ASSIGN_OR_RETURN(const protocol::Prepared found, side.runner->Prepare(request, Narrated(side)));
    if (!found.engine_version.empty()) side.base.set_engine_version(found.engine_version);
    for (const std::string& flag : found.flags) side.base.add_flags(flag);
    return absl::OkStatus();
  }

  LeaseListener& ListenerOf(const Side& side) {
    if (!method_.profile() || side.through->engine || side.load.draft_tokens > 0 ||
        ProfilerFor(side.load.setup.backend) == nullptr)
      return execution_.listener;
    return uncounted_.try_emplace(&side, execution_.listener).first->second;
  }

  // Last, since the profiler starts a runner of its own, which needs the others' memory.
  void CountOperators() {
    for (auto& [side, profiles] : uncounted_) {
      profiles.Release([&](const v1::Attempt& attempt, v1::Result& result) {
        for (Side* any : group_.sides) any->runner.reset();
        execution_.task.set_activity("reading the GPU's counters for " + SubjectOf(side->setup));
        AddGpuCounters(*ProfilerFor(side->load.setup.backend),
                       {side->through->runner, side->load, FromProto(attempt.work()),
                        Narrated(*side).patience, execution_.task.stop},
                       result);
      });
    }
  }

  Contender ContenderOf(Side& side, CeilingTurns& ceiling_turns) {
    const Setup& setup = side.load.setup;
    const bool judged = IsJudged(side);
    // Of a device of no known kind, no counter is known to be its own.
    const bool metered =
        !IsMatmul(side.setup) && !method_.skip_energy() && !execution_.device.device.kind().empty();
    Telemetry& telemetry =
        telemetries_.emplace_back(TelemetryFor(*side.through, execution_.files, LiveRunners()));
    const CeilingKeeper* const keeper = judged ? &keepers_.at(KeyOf(side)) : nullptr;
    Contender contender{
        .runner = *side.runner,
        .telemetry = telemetry,
        .listener =
            judged ? checkers_.try_emplace(&side, *keeper, setup, ListenerOf(side)).first->second
                   : ListenerOf(side),
        .attempts = std::exchange(side.pending, {}),
        .base = side.base,
        .threads = setup.threads,
        .energy_window_seconds = metered ? telemetry.EnergyWindowSeconds() : 0};
    if (limiter_) {
      contender.set_power_limit = [&] { return limiter_->Set(side.setup.power_limit_w()); };
    } else if (judged && !(method_.has_runs() && method_.runs() < kFewestMoments)) {
      contender.probe_ceilings = [&, keeper](const v1::Work& work, const v1::Result& result) {
        return ceiling_turns.Now(*keeper, setup, CostOf(work, setup, result),
                                 ArithmeticOf(side.base, keeper->ceilings()));
      };
    }
    return contender;
  }

  void Measure() {
    std::vector<Side*> sides = group_.sides;
    std::erase_if(sides, [](const Side* side) { return side->pending.empty(); });
    if (sides.empty()) return;
    const v1::Setup& first = sides.front()->setup;
    execution_.task.set_activity(sides.size() > 1
                                     ? absl::StrCat("measuring ", sides.size(), " set-ups in turns")
                                     : absl::StrCat("measuring ", SubjectOf(first), ", ",
                                                    first.precision(), ", ", first.kernels()));
    CeilingTurns ceiling_turns(SystemClock(), group_.spare_bytes,
                               [this](const auto& request) { return probers_.TakeTurn(request); });
    if (std::ranges::any_of(sides,
                            [](const Side* side) { return side->setup.power_limit_w() > 0; }))
      limiter_.emplace(execution_.power, execution_.device);
    std::vector<Contender> contenders;
    contenders.reserve(sides.size());
    for (Side* side : sides) contenders.push_back(ContenderOf(*side, ceiling_turns));
    TakeTurns(contenders,
              {method_, SystemClock(), execution_.task.stop, [this] { return LiveRunners(); },
               [this] {
                 if (!limiter_ && !execution_.is_exclusive) ReleaseHeldResults();
               }});
    limiter_.reset();
    probers_.EndAll();
    if (execution_.is_exclusive) sides.front()->runner.reset();
    for (size_t i = 0; i < sides.size(); ++i) crowded_out_[sides[i]] = contenders[i].crowded_out;
    ReleaseHeldResults();
  }

  void ReleaseHeldResults() {
    std::set<CeilingsKey> beaten;
    for (const auto& [side, checker] : checkers_) {
      if (checker.holds_results()) beaten.insert(KeyOf(*side));
    }
    for (const CeilingsKey& key : beaten) {
      if (execution_.task.stop.stop_requested() || !raised_.insert(key).second) continue;
      const absl::Status raised = keepers_.at(key).Raise();
      if (!raised.ok()) LogInfo("cannot measure the ceilings again: ", raised.message());
    }
    for (auto& [side, checker] : checkers_) checker.Release();
  }

  const Execution& execution_;
  const v1::Method& method_;
  const SideGroup& group_;
  Runners server_;  // Of one that was running before the agent.
  std::map<CeilingsKey, CeilingKeeper> keepers_;
  std::set<CeilingsKey> seen_once_;
  std::set<CeilingsKey> raised_;  // Once is enough, however many results beat them.
  std::map<const Side*, HeldProfiles> uncounted_;
  std::map<const Side*, RoofChecker> checkers_;
  std::list<Telemetry> telemetries_;
  std::optional<PowerLimiter> limiter_;
  Probers probers_{execution_};
  std::map<Side*, std::vector<v1::Attempt>> crowded_out_;
};

}  // namespace

void RunGroup(const Execution& execution, const SideGroup& group) {
  GroupRun(execution, group).Run();
}

}  // namespace ridgeline
