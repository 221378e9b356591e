#include "agent/health/health_run.h"

#include <future>

#include "agent/health/other_load.h"
#include "agent/runners/ending.h"
#include "agent/runners/host_lock.h"
#include "agent/runners/probers.h"
#include "common/system/status.h"
#include "platform/machine/cgroup.h"
#include "platform/machine/cpu.h"
#include "platform/machine/gpu_inventory.h"
#include "platform/machine/gpu_limits.h"
#include "platform/machine/memory_layout.h"

namespace ridgeline {
namespace {

std::string FastestProbe(const std::vector<ProbeSample>& samples, const std::string& ceiling) {
  const auto rate = [&](const ProbeSample& sample) {
    return sample.ceiling == ceiling ? sample.per_second : 0;
  };
  return std::ranges::max(samples, {}, rate).probe;
}

class HealthRun {
 public:
  HealthRun(const Execution& execution, int threads)
      : execution_(execution), device_(execution.device), setup_{.threads = threads} {
    reading_.set_threads(threads);
  }

  absl::StatusOr<v1::HealthReading> Run() {
    execution_.task.set_activity("waiting for another agent on this machine");
    ASSIGN_OR_RETURN(const HostLock lock,
                     LockHost(execution_.task.stop, HostUse::kAlone, device_.card()));
    if (!device_.gpu) {
      DescribeMachine(execution_.files, AllowedCpus(), reading_);
      if (const auto cores = CpuQuota(execution_.files)) reading_.set_cpu_quota(*cores);
    }
    if (device_.prober) RETURN_IF_ERROR(Probe());
    if (device_.gpu && !device_.prober) {
      ReadGpuLimits();
      reading_.clear_link();  // It was idle.
    }
    return reading_;
  }

 private:
  absl::Status Probe() {
    // A shared machine's speed holds for seconds, and so the best of a shorter time is luck.
    const absl::Duration enough = absl::Seconds(device_.gpu ? 3 : 9);
    const absl::Duration start = execution_.clock.Monotonic();
    std::vector<ProbeSample> samples;
    OtherLoad load(execution_.files, execution_.clock, AllowedCpus(), setup_.threads);
    bool was_ever_alone = false;
    for (int64_t look = 0; look < 2 * execution_.probe_passes; ++look) {
      ASSIGN_OR_RETURN(const auto run, probers_.Calibrate(setup_, "", /*passes=*/2, {}));
      samples.insert(samples.end(), run.samples.begin(), run.samples.end());
      was_ever_alone = was_ever_alone || !run.contended;
      if (reading_.is_virtual()) RETURN_IF_ERROR(ReadOnOneThread(run.samples));
      load.Look();
      if (execution_.clock.Monotonic() - start > enough) break;
    }
    const Ceilings best = BestOf(probers_.LevelsFor(setup_.threads), samples);
    reading_.set_flops_per_second(best.flops_per_second);
    if (!reading_.is_virtual()) reading_.set_bytes_per_second(best.levels.back().bytes_per_second);
    if (!device_.gpu) reading_.set_other_load(load.Text());
    if (device_.gpu && !was_ever_alone)
      reading_.set_other_load("other processes on the card or its host");

    const double soak_seconds = execution_.lease.method().soak_seconds();
    if (soak_seconds == 0 && !device_.gpu) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::vector<double> rates,
                     KeepBusy(FastestProbe(samples, kCompute), soak_seconds));
    if (soak_seconds == 0) return absl::OkStatus();
    // Heat lowers even the best moments, and other guests of a host do not.
    const size_t part = std::max<size_t>(rates.size() / 4, 1);
    reading_.set_sustained_share(*std::max_element(rates.end() - part, rates.end()) /
                                 best.flops_per_second);
    return absl::OkStatus();
  }

  // A host moves a guest's threads between chiplets, which can double what they read together.
  absl::Status ReadOnOneThread(const std::vector<ProbeSample>& samples) {
    const MemoryLevel memory = probers_.LevelsFor(setup_.threads).back();
    for (int turn = 0; turn < 8; ++turn) {
      ASSIGN_OR_RETURN(
          const double rate,
          probers_.TakeTurn(
              {{.threads = 1}, {memory}, memory.name, FastestProbe(samples, memory.name)}));
      reading_.set_bytes_per_second(std::max(rate, reading_.bytes_per_second()));
    }
    return absl::OkStatus();
  }

  // Gives the probe's rates, in their order.
  absl::StatusOr<std::vector<double>> KeepBusy(const std::string& probe, double seconds) {
    execution_.task.set_activity("keeping the device busy");
    const protocol::ProbeTurn turn{setup_, probers_.LevelsFor(setup_.threads), kCompute, probe};
    const absl::Duration end = execution_.clock.Monotonic() + absl::Seconds(seconds);
    std::vector<double> rates;
    while (rates.size() < 10 || execution_.clock.Monotonic() < end) {
      ASSIGN_OR_RETURN(rates.emplace_back(), probers_.TakeTurn(turn));
    }
    if (!device_.gpu) return rates;
    // On a thread of its own, since a driver may take longer to open than a link to fall asleep.
    std::future<void> reading = std::async(std::launch::async, [this] { ReadGpuLimits(); });
    while (reading.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
      RETURN_IF_ERROR(probers_.TakeTurn(turn).status());
    return rates;
  }

  void ReadGpuLimits() {
    DescribeGpuLimits(execution_.files, *device_.gpu, LocateNvml(execution_.files, kNvmlLibrary),
                      reading_);
  }

  const Execution& execution_;
  const LocalDevice& device_;
  const Setup setup_;
  Probers probers_{execution_, device_};
  v1::HealthReading reading_;
};

}  // namespace

void ReportHealth(const Execution& execution, const v1::Side& side) {
  const absl::Duration start = execution.clock.Monotonic();
  const absl::StatusOr<v1::HealthReading> reading =
      Capture([&] { return HealthRun(execution, side.setup().threads()).Run(); });
  if (execution.task.stop.stop_requested()) return;
  v1::Result result;
  if (reading.ok()) *result.mutable_health() = *reading;
  result.set_elapsed_seconds(absl::ToDoubleSeconds(execution.clock.Monotonic() - start));
  for (const v1::Attempt& attempt : side.attempts())
    execution.listener.Report(attempt, EndedWith(result, reading.status()));
}

}  // namespace ridgeline
