#include "agent/runners/probers.h"

#include <absl/strings/str_cat.h>

#include "agent/devices/memory_budget.h"
#include "agent/runners/memory_levels.h"
#include "agent/telemetry/device_telemetry.h"
#include "common/system/status.h"
#include "platform/machine/cpu.h"

namespace ridgeline {

std::vector<MemoryLevel> Probers::LevelsFor(int threads) const {
  const LocalDevice& local = device_;
  const std::optional<int64_t> spare = MemoryBudget(execution_.files, local);
  return threads > 0 ? LevelsToProbe(TopologyOf(AllowedCpus()).caches, threads, spare)
                     : GpuLevelsToProbe(local.gpu ? local.gpu->cache_bytes : 0, spare);
}

absl::StatusOr<CeilingKeeper::ProbeRun> Probers::Calibrate(const Setup& setup,
                                                           const std::string& arithmetic,
                                                           int64_t passes, Runners others) {
  EndAll();  // They may have been taking turns, and hold those probes' buffers.
  ASSIGN_OR_RETURN(LiveRunner* const runner, RunnerFor(""));
  execution_.task.set_activity("measuring the device's ceilings");
  protocol::Calibrate request{ForProber(setup), LevelsFor(setup.threads), passes, arithmetic};
  // The models may have left no room to probe main memory again.
  const std::optional<int64_t> spare = MemoryBudget(execution_.files, device_);
  if (spare && request.levels.back().probe_bytes > *spare) request.levels.pop_back();
  others.merge(pids());
  Telemetry telemetry = TelemetryFor(device_, execution_.files, others);
  auto probed = runner->Probe(request, execution_.Patient());
  const bool contended = telemetry.WasContended();
  EndAll();  // What it holds of a GPU would be missing to a server that starts next.
  RETURN_IF_ERROR(probed.status());
  return CeilingKeeper::ProbeRun{std::move(probed->samples), contended};
}

absl::StatusOr<double> Probers::TakeTurn(protocol::ProbeTurn request) {
  request.setup = ForProber(request.setup);
  // On a GPU, the arithmetic is a setting of the whole process.
  const std::string_view arithmetic = ArithmeticIn(request.ceiling);
  const bool on_cpu = request.setup.backend == "cpu";
  ASSIGN_OR_RETURN(
      LiveRunner* const runner,
      RunnerFor(on_cpu ? "" : absl::StrCat(Name(request.setup.precision), arithmetic)));
  ASSIGN_OR_RETURN(const protocol::Probed probed, runner->Probe(request, execution_.Patient()));
  if (probed.samples.empty()) return absl::InternalError("the probe gave no sample");
  return probed.samples.front().per_second;
}

Runners Probers::pids() const {
  Runners pids;
  for (const auto& [key, runner] : runners_) {
    if (IsLive(runner)) pids.insert(runner->channel()->pid());
  }
  return pids;
}

absl::StatusOr<LiveRunner*> Probers::RunnerFor(const std::string& key) {
  RETURN_IF_ERROR(execution_.Start(runners_[key], device_.prober->program));
  return runners_[key].get();
}

Setup Probers::ForProber(const Setup& setup) const {
  return {.backend = device_.prober->backend,
          .precision = setup.precision,
          .threads = setup.threads,
          .device = device_.prober->key};
}

}  // namespace ridgeline
