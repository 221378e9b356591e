#include "runner/measure/rounds.h"

#include <list>
#include <new>

#include "runner/gpt2/prompts.h"
#include "runner/measure/phases.h"
#include "runner/measure/stopping_rule.h"

namespace ridgeline {
namespace {

// A run this short would feel the caches that the previous case left, so one goes untimed first.
constexpr double kShortRunSeconds = 0.1;

class Measurement {
 public:
  Measurement(size_t index, const Case& c, const Sampling& sampling, const Bench& bench)
      : index_(index), case_(c), sampling_(sampling), bench_(bench), rule_(sampling) {}

  // Returns whether the case has ended.
  bool TakeTurn() {
    bench_.emit(protocol::Began{index_});
    try {
      bench_.emit(SampleRound());
    } catch (const std::exception&) {
      bench_.emit(protocol::Ended{index_, CurrentFailure()});
      return true;
    }
    if (rule_.Done()) bench_.emit(protocol::Ended{index_});
    return rule_.Done();
  }

 private:
  protocol::Sampled SampleRound() {
    Meter& meter = bench_.meter;
    const bool first = rule_.rounds() == 0;
    if (first) Check();
    meter.ReleaseMemory();
    double start = meter.Seconds();
    Trial trial(bench_.model, case_, prompts_);
    if (first) {
      WarmUp(trial);
      start = meter.Seconds();
    } else if (run_seconds_ < kShortRunSeconds && sampling_.warmup != 0) {
      trial.Run();
    }

    protocol::Sampled sampled{.index = index_};
    const int64_t runs = rule_.RunsInNextRound(run_seconds_);
    sampled.samples.reserve(runs);
    meter.ResetPeakMemory();
    for (int64_t run = 0; run < runs; ++run) {
      const double latency_s = TimeRun(trial) / StepsPerRun(case_);
      sampled.samples.push_back({rule_.rounds(), meter.UnixNanoseconds(), latency_s});
    }
    sampled.peak_memory_bytes = meter.PeakMemoryBytes();
    rule_.AddRound(sampled.samples, meter.Seconds() - start);
    sampled.progress = rule_.Progress();
    return sampled;
  }

  void Check() {
    if (const auto overflow = ContextOverflow(case_, bench_.shape)) {
      throw Error(Fault::kInvalid, *overflow);
    }
    prompts_ = SyntheticPrompts(bench_.tokenizer, bench_.shape.vocab, case_.batch_size,
                                case_.sequence_length);
  }

  void WarmUp(Trial& trial) {
    std::vector<double> run_seconds;
    while (!IsWarm(sampling_, run_seconds)) run_seconds.push_back(TimeRun(trial));
  }

  double TimeRun(Trial& trial) {
    const double start = bench_.meter.Seconds();
    trial.Run();
    run_seconds_ = bench_.meter.Seconds() - start;
    return run_seconds_;
  }

  size_t index_;
  Case case_;
  const Sampling& sampling_;
  const Bench& bench_;
  StoppingRule rule_;
  std::vector<Token> prompts_;
  double run_seconds_ = 0;  // Of the latest run.
};

}  // namespace

void MeasureInRounds(const protocol::Measure& request, const Bench& bench) {
  std::list<Measurement> unfinished;
  for (size_t index = 0; index < request.cases.size(); ++index) {
    unfinished.emplace_back(index, request.cases[index], request.sampling, bench);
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
    return {Fault::kInternal, error.what()};
  }
}

}  // namespace ridgeline
