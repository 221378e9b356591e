#include "runner/sdk/turns.h"

#include <map>
#include <new>
#include <utility>

#include "measure/stopping_rule.h"

namespace ridgeline {

PreparedCases::PreparedCases(const Sampling& sampling, Bench bench)
    : sampling_(sampling),
      bench_(std::move(bench)),
      meter_(bench_.meter),
      cases_(bench_.workload.size()) {}

std::optional<protocol::Sampled> PreparedCases::TakeTurn(const protocol::Turn& turn) {
  protocol::Sampled sampled{.index = turn.index};
  const bool succeeded = Attempt(turn.index, [&] {
    Case& c = cases_[turn.index];
    const bool is_first = !std::exchange(c.checked, true);
    if (is_first) {
      FreeBuffers();
      bench_.workload.Check(turn.index, c.evidence);
    }
    Start(turn.index, turn.renews);
    if (!c.warmed_at || HasSlept(*c.warmed_at)) {
      c.warmed_at = meter_.SuspendedSeconds();
      for (std::vector<double> seconds; !IsWarm(sampling_, seconds);) seconds.push_back(TimeRun());
    } else if (turn.runs > 0 && c.run_seconds < kShortRunSeconds && sampling_.warmup != 0) {
      started_->Run();
    }
    if (turn.runs > 0) RunFor(turn.settle_seconds);
    if (turn.runs > 0) sampled = TimeRuns(turn);
    if (HasSlept(*c.warmed_at)) sampled = {.index = turn.index};
    sampled.run_seconds = c.run_seconds;
    if (is_first) sampled.conditions = c.evidence.conditions;
  });
  return succeeded ? std::optional(std::move(sampled)) : std::nullopt;
}

void PreparedCases::Conclude(const protocol::Conclude& request) {
  protocol::Ended ended{.index = request.index};
  const bool succeeded = Attempt(request.index, [&] {
    if (!cases_[request.index].checked)
      throw Error(Fault::kInvalid, "a case needs a turn before it is concluded");
    if (request.profile || request.energy_window_seconds + request.settle_seconds > 0)
      Start(request.index, /*anew=*/false);
    RunFor(request.settle_seconds);
    if (request.energy_window_seconds > 0) RunEnergyWindow(request.energy_window_seconds);
    if (!request.profile) return;
    ended.profile = TraceTypicalRun();
    if (bench_.count) ended.profile->counters = CountRuns();
  });
  if (succeeded) End(std::move(ended));
}

bool PreparedCases::Attempt(size_t index, const std::function<void()>& work) {
  if (index >= cases_.size()) throw Error(Fault::kInvalid, "no case ", index, " was prepared");
  try {
    work();
    return true;
  } catch (const std::exception&) {
    const protocol::Failed failure = CurrentFailure();
    if (failure.fault == Fault::kEngineLost) throw;
    End({.index = index, .failure = failure});
    return false;
  }
}

void PreparedCases::End(protocol::Ended ended) {
  FreeBuffers();
  // A case that failed the gate must not be timed by another turn.
  const Evidence evidence = std::exchange(cases_[ended.index], {}).evidence;
  ended.logit_error = evidence.logit_error;
  ended.conditions = evidence.conditions;
  ended.flags = evidence.flags;
  bench_.emit(ended);
}

void PreparedCases::Start(size_t index, bool anew) {
  // New buffers show how much their place in memory matters, which is not worth a deep prefill.
  constexpr double kLongStartSeconds = 2;
  if (started_ && started_index_ == index && (!anew || start_seconds_ > kLongStartSeconds)) return;
  FreeBuffers();
  const double before = meter_.Seconds();
  started_ = bench_.workload.Start(index);
  start_seconds_ = meter_.Seconds() - before;
  started_index_ = index;
}

void PreparedCases::FreeBuffers() {
  started_.reset();
  meter_.ReleaseMemory();
}

bool PreparedCases::HasSlept(double since) const {
  return meter_.SuspendedSeconds() - since > 0.25;
}

double PreparedCases::TimeRun() {
  const double start = meter_.Seconds();
  started_->Run();
  cases_[started_index_].run_seconds = meter_.Seconds() - start;
  return started_->OwnSeconds().value_or(cases_[started_index_].run_seconds);
}

void PreparedCases::RunFor(double seconds) {
  while (seconds > 0) seconds -= TimeRun();
}

protocol::Sampled PreparedCases::TimeRuns(const protocol::Turn& turn) {
  protocol::Sampled sampled{.index = turn.index};
  meter_.ResetPeakMemory();
  bench_.workload.ResetPeakDeviceMemory();
  const double start = meter_.Seconds();
  const double cpu_start = meter_.CpuSeconds();
  for (int64_t run = 0; run < turn.runs; ++run) {
    const double latency_s = TimeRun() / started_->steps();
    sampled.samples.push_back({turn.round, meter_.UnixNanoseconds(), latency_s});
  }
  sampled.cpu_seconds = meter_.CpuSeconds() - cpu_start;
  sampled.wall_seconds = meter_.Seconds() - start;
  const std::optional<int64_t> on_device = bench_.workload.PeakDeviceMemoryBytes();
  sampled.peak_memory_bytes = on_device ? on_device : meter_.PeakMemoryBytes();
  return sampled;
}

void PreparedCases::RunEnergyWindow(double seconds) {
  for (bool unbroken = false; !unbroken;) {
    const double slept = meter_.SuspendedSeconds();
    bench_.emit(protocol::WindowOpened{});
    protocol::WindowClosed window;
    while (window.seconds < seconds) {
      window.seconds += TimeRun();
      window.tokens += started_->tokens();
    }
    unbroken = !HasSlept(slept);
    if (unbroken) bench_.emit(window);
  }
}

// The median of up to five traced runs, as many as fit in a second.
Profile PreparedCases::TraceTypicalRun() {
  std::multimap<double, std::vector<Span>> runs;
  double spent = 0;
  while (runs.size() < 5 && spent < 1) {
    std::vector<Span> spans;
    started_->TraceInto(&spans);
    const double seconds = TimeRun();
    started_->TraceInto(nullptr);
    runs.emplace(seconds, std::move(spans));
    spent += seconds;
  }
  return ProfileOf(std::next(runs.begin(), (runs.size() - 1) / 2)->second, started_->steps());
}

// Over enough runs that switching the counters does not count.
Counters PreparedCases::CountRuns() {
  int64_t steps = 0;
  Counters counters = bench_.count([&] {
    for (double seconds = 0; seconds < kShortRunSeconds; steps += started_->steps())
      seconds += TimeRun();
  });
  for (auto* count : {&counters.cycles, &counters.instructions, &counters.cache_misses}) {
    if (*count) **count /= static_cast<double>(steps);
  }
  return counters;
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
