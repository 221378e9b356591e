#include "runner/sdk/rounds.h"

#include <list>
#include <map>
#include <new>
#include <utility>

#include "measure/stopping_rule.h"

namespace ridgeline {
namespace {

// A run this short would feel the caches that the previous case left, so one goes untimed first.
constexpr double kShortRunSeconds = 0.1;

// Tells whether the machine has been suspended since it was made.
class SuspendWatch {
 public:
  explicit SuspendWatch(Meter& meter) : meter_(meter), start_(meter.SuspendedSeconds()) {}
  bool suspended() const { return meter_.SuspendedSeconds() - start_ > 0.25; }

 private:
  Meter& meter_;
  double start_;
};

class Measurement {
 public:
  Measurement(size_t index, const protocol::Measure& request, const Bench& bench)
      : index_(index),
        request_(request),
        bench_(bench),
        meter_(bench.meter),
        rule_(request.sampling) {}

  // Returns whether the case has ended.
  bool TakeTurn() {
    protocol::Ended ended{.index = index_};
    try {
      bench_.emit(protocol::Began{index_});
      if (!std::exchange(checked_, true)) bench_.workload.Check(index_, evidence_);
      bench_.emit(SampleRound());
      if (!rule_.Done()) return false;
      if (request_.profile || request_.energy_window_seconds > 0) TakeUntimedTurn(ended);
    } catch (const std::exception&) {
      ended.failure = CurrentFailure();
      if (ended.failure->fault == Fault::kEngineLost) throw;
    }
    ended.logit_error = evidence_.logit_error;
    ended.conditions = evidence_.conditions;
    bench_.emit(ended);
    return true;
  }

 private:
  protocol::Sampled SampleRound() {
    const SuspendWatch watch(meter_);
    meter_.ReleaseMemory();
    double start = meter_.Seconds();
    const std::unique_ptr<Runnable> started = bench_.workload.Start(index_);
    Runnable& trial = *started;
    if (!warm_) {
      WarmUp(trial);
      start = meter_.Seconds();
    } else if (run_seconds_ < kShortRunSeconds && request_.sampling.warmup != 0) {
      trial.Run();
    }

    protocol::Sampled sampled = TimeRuns(trial, rule_.RunsInNextRound(run_seconds_));
    // A machine that has just woken is cold, so the round is taken again after another warm-up.
    warm_ = !watch.suspended();
    if (warm_) {
      rule_.AddRound(sampled.samples, meter_.Seconds() - start);
    } else {
      sampled = {.index = index_};
    }
    sampled.progress = rule_.Progress();
    return sampled;
  }

  void WarmUp(Runnable& trial) {
    std::vector<double> run_seconds;
    while (!IsWarm(request_.sampling, run_seconds)) run_seconds.push_back(TimeRun(trial));
  }

  protocol::Sampled TimeRuns(Runnable& trial, int64_t runs) {
    protocol::Sampled sampled{.index = index_};
    sampled.samples.reserve(runs);
    meter_.ResetPeakMemory();
    bench_.workload.ResetPeakDeviceMemory();
    const double start = meter_.Seconds();
    const double cpu_start = meter_.CpuSeconds();
    for (int64_t run = 0; run < runs; ++run) {
      const double latency_s = TimeRun(trial) / trial.steps();
      sampled.samples.push_back({rule_.rounds(), meter_.UnixNanoseconds(), latency_s});
    }
    sampled.cpu_seconds = meter_.CpuSeconds() - cpu_start;
    sampled.wall_seconds = meter_.Seconds() - start;
    const std::optional<int64_t> on_device = bench_.workload.PeakDeviceMemoryBytes();
    sampled.peak_memory_bytes = on_device ? on_device : meter_.PeakMemoryBytes();
    return sampled;
  }

  double TimeRun(Runnable& trial) {
    const double start = meter_.Seconds();
    trial.Run();
    run_seconds_ = meter_.Seconds() - start;
    return run_seconds_;
  }

  // Comes after all of the case's samples, and adds none.
  void TakeUntimedTurn(protocol::Ended& ended) {
    bench_.emit(protocol::Began{index_});
    const std::unique_ptr<Runnable> started = bench_.workload.Start(index_);
    Runnable& trial = *started;
    if (request_.energy_window_seconds > 0) RunEnergyWindow(trial);
    if (!request_.profile) return;
    ended.profile = TraceTypicalRun(trial);
    if (bench_.count) ended.profile->counters = CountRuns(trial);
  }

  // Over enough runs that switching the counters does not count.
  Counters CountRuns(Runnable& trial) {
    int64_t steps = 0;
    Counters counters = bench_.count([&] {
      for (double seconds = 0; seconds < kShortRunSeconds; steps += trial.steps())
        seconds += TimeRun(trial);
    });
    for (auto* count : {&counters.cycles, &counters.instructions, &counters.cache_misses}) {
      if (*count) **count /= static_cast<double>(steps);
    }
    return counters;
  }

  void RunEnergyWindow(Runnable& trial) {
    for (bool unbroken = false; !unbroken;) {
      const SuspendWatch watch(meter_);
      bench_.emit(protocol::WindowOpened{});
      protocol::WindowClosed window;
      while (window.seconds < request_.energy_window_seconds) {
        window.seconds += TimeRun(trial);
        window.tokens += trial.tokens();
      }
      unbroken = !watch.suspended();
      if (unbroken) bench_.emit(window);
    }
  }

  // The median of up to five traced runs, as many as fit in a second.
  Profile TraceTypicalRun(Runnable& trial) {
    std::multimap<double, std::vector<Span>> runs;
    double spent = 0;
    while (runs.size() < 5 && spent < 1) {
      std::vector<Span> spans;
      trial.TraceInto(&spans);
      const double seconds = TimeRun(trial);
      trial.TraceInto(nullptr);
      runs.emplace(seconds, std::move(spans));
      spent += seconds;
    }
    return ProfileOf(std::next(runs.begin(), (runs.size() - 1) / 2)->second, trial.steps());
  }

  size_t index_;
  const protocol::Measure& request_;
  const Bench& bench_;
  Meter& meter_;
  StoppingRule rule_;
  Evidence evidence_;
  bool checked_ = false;
  bool warm_ = false;
  double run_seconds_ = 0;  // Of the latest run.
};

}  // namespace

void MeasureInRounds(const protocol::Measure& request, const Bench& bench) {
  std::list<Measurement> unfinished;
  for (size_t index = 0; index < bench.workload.size(); ++index) {
    unfinished.emplace_back(index, request, bench);
  }
  while (!unfinished.empty()) {
    for (auto next = unfinished.begin(); next != unfinished.end();) {
      if (request.sampling.cooldown_seconds > 0) {
        bench.meter.Sleep(request.sampling.cooldown_seconds);
      }
      next = next->TakeTurn() ? unfinished.erase(next) : std::next(next);
    }
  }
  bench.meter.ReleaseMemory();
}

protocol::Failed CurrentFailure() {
  try {
    throw;
  } catch (const Error& error) {
    return {error.fault(), error.what()};
  } catch (const std::bad_alloc&) {
    return {Fault::kOutOfMemory, "out of memory; lower the batch size or sequence length"};
  } catch (const std::exception& error) {
    return {Fault::kEngineLost, error.what()};
  }
}

}  // namespace ridgeline
