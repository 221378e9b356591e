#include "agent/runners/group_run.h"

#include <absl/strings/str_cat.h>

#include <list>
#include <map>

#include "agent/counters/gpu_counters.h"
#include "agent/engines/running_server.h"
#include "agent/runners/group_ceilings.h"
#include "agent/runners/held_profiles.h"
#include "agent/runners/load_request.h"
#include "agent/runners/loading.h"
#include "agent/runners/turn_taking.h"
#include "agent/telemetry/device_telemetry.h"
#include "common/rpc/conversions.h"

namespace ridgeline {
namespace {

// Another engine's precision is only known from its model, and its kernels are its own.
std::string ActivityOf(const LeasedSetup& leased) {
  const v1::Setup& setup = leased.setup;
  const std::string& precision =
      leased.load.as_stored ? leased.base.precision() : setup.precision();
  std::string activity = SubjectOf(setup);
  if (!precision.empty()) absl::StrAppend(&activity, ", ", precision);
  if (!leased.through->traits().is_hosted) absl::StrAppend(&activity, ", ", setup.kernels());
  return activity;
}

class GroupRun {
 public:
  GroupRun(const Execution& execution, const SetupGroup& group)
      : execution_(execution), method_(execution.lease.method()), group_(group) {}

  void Run() {
    for (const LeasedSetup* leased : group_.setups) {
      if (!leased->through->is_running()) continue;
      const RunningServer found = FindRunningServer(*leased->through->engine);
      server_ = {found.processes.begin(), found.processes.end()};
      if (server_.empty() && found.is_on_loopback) server_ = {kUnseenProcess};
    }
    const auto look_again = [&](LeasedSetup& leased) { return ceilings_.LookAgain(leased); };
    // Before loading, while there is the most memory to probe with.
    ForEachSetup([&](LeasedSetup& leased) { return ceilings_.Establish(leased); });
    if (execution_.is_exclusive) ForEachSetup(look_again);
    ForEachSetup([&](LeasedSetup& leased) {
      return LoadSetup(execution_, leased, ceilings_.FlopsPerSecond(leased));
    });
    ForEachSetup(look_again);
    ForEachSetup([&](LeasedSetup& leased) { return PrepareCases(execution_, leased); });
    ForEachSetup([&](LeasedSetup& leased) {
      ceilings_.AddPlaces(leased);
      return absl::OkStatus();
    });
    Measure();
    CountOperators();
    for (auto& [leased, attempts] : crowded_out_) leased->pending = std::move(attempts);
  }

 private:
  void ForEachSetup(const std::function<absl::Status(LeasedSetup&)>& step) {
    for (LeasedSetup* leased : group_.setups) {
      execution_.Try(*leased, [&] {
        absl::Status status = step(*leased);
        if (!absl::IsResourceExhausted(status) || LiveRunners().size() < 2) return status;
        crowded_out_[leased] = std::exchange(leased->pending, {});
        leased->runner.reset();
        return absl::OkStatus();
      });
    }
  }

  Runners LiveRunners() {
    Runners pids = server_;
    for (const LeasedSetup* leased : group_.setups) {
      if (IsLive(leased->runner)) pids.insert(leased->runner->channel()->pid());
    }
    pids.merge(ceilings_.probers().pids());
    return pids;
  }

  LeaseListener& ListenerOf(const LeasedSetup& leased) {
    if (!method_.profile() || leased.through->engine || leased.load.draft_tokens > 0 ||
        ProfilerFor(leased.load.setup.backend) == nullptr)
      return execution_.listener;
    return uncounted_.try_emplace(&leased, execution_.listener).first->second;
  }

  // Last, since the profiler starts a runner of its own, which needs the others' memory.
  void CountOperators() {
    for (auto& [leased, profiles] : uncounted_) {
      profiles.Release([&](const v1::Attempt& attempt, v1::Result& result) {
        for (LeasedSetup* any : group_.setups) any->runner.reset();
        execution_.task.set_activity("reading the GPU's counters for " + SubjectOf(leased->setup));
        AddGpuCounters(*ProfilerFor(leased->load.setup.backend),
                       {leased->through->runner, leased->load, FromProto(attempt.work()),
                        NarratedWaiting(execution_, *leased).patience, execution_.task.stop},
                       result);
      });
    }
  }

  Contender ContenderOf(LeasedSetup& leased) {
    // Of a device of no known kind, no counter is known to be its own.
    const bool metered = HasModel(leased.setup) && !method_.skip_energy() &&
                         !execution_.device.device.kind().empty();
    Telemetry& telemetry =
        telemetries_.emplace_back(TelemetryFor(*leased.through, execution_.files, LiveRunners()));
    Contender contender{.runner = *leased.runner,
                        .telemetry = telemetry,
                        .listener = ceilings_.Judging(leased, ListenerOf(leased)),
                        .attempts = std::exchange(leased.pending, {}),
                        .base = leased.base,
                        // The time of a server that is not ours cannot be read.
                        .threads = leased.through->is_running() ? 0 : leased.load.setup.threads,
                        .energy_window_seconds = metered ? telemetry.EnergyWindowSeconds() : 0,
                        .renews_buffers = !leased.through->traits().is_server};
    if (limiter_) {
      contender.set_power_limit = [&] { return limiter_->Set(leased.setup.power_limit_w()); };
    } else {
      contender.probe_ceilings = ceilings_.TurnsBeside(leased);
    }
    return contender;
  }

  void Measure() {
    std::vector<LeasedSetup*> setups = group_.setups;
    std::erase_if(setups, [](const LeasedSetup* leased) { return leased->pending.empty(); });
    if (setups.empty()) return;
    execution_.task.set_activity(
        "measuring " + (setups.size() > 1 ? absl::StrCat(setups.size(), " set-ups in turns")
                                          : ActivityOf(*setups.front())));
    if (std::ranges::any_of(
            setups, [](const LeasedSetup* leased) { return leased->setup.power_limit_w() > 0; }))
      limiter_.emplace(execution_.power, execution_.device);
    std::vector<Contender> contenders;
    contenders.reserve(setups.size());
    for (LeasedSetup* leased : setups) contenders.push_back(ContenderOf(*leased));
    TakeTurns(contenders,
              {method_, execution_.clock, execution_.task.stop, [this] { return LiveRunners(); },
               [this] {
                 if (!limiter_ && !execution_.is_exclusive) ceilings_.ReleaseHeldResults();
               }});
    limiter_.reset();
    ceilings_.probers().EndAll();
    if (execution_.is_exclusive) setups.front()->runner.reset();
    for (size_t i = 0; i < setups.size(); ++i) crowded_out_[setups[i]] = contenders[i].crowded_out;
    ceilings_.ReleaseHeldResults();
  }

  const Execution& execution_;
  const v1::Method& method_;
  const SetupGroup& group_;
  Runners server_;  // Of one that was running before the agent.
  std::map<const LeasedSetup*, HeldProfiles> uncounted_;
  std::list<Telemetry> telemetries_;
  std::optional<PowerLimiter> limiter_;
  GroupCeilings ceilings_{execution_, group_, [this] { return LiveRunners(); }};
  std::map<LeasedSetup*, std::vector<v1::Attempt>> crowded_out_;
};

}  // namespace

void RunGroup(const Execution& execution, const SetupGroup& group) {
  GroupRun(execution, group).Run();
}

}  // namespace ridgeline
