#include "engines/guest_workload.h"

#include <algorithm>
#include <cmath>

#include "common/system/status.h"
#include "engines/load_generator.h"
#include "measure/work_cost.h"
#include "runner/sdk/turns.h"

namespace ridgeline {
namespace {

class GuestRuns : public Runnable {
 public:
  GuestRuns(const Work& work, Guest::Run run, std::optional<int64_t>& peak_bytes)
      : work_(work), run_(std::move(run)), peak_bytes_(peak_bytes) {}

  void Run() override {
    const protocol::Ran ran = run_();
    seconds_ = ran.seconds;
    if (!std::isfinite(seconds_) || seconds_ <= 0)
      throw Error(Fault::kInternal, "the engine reports a time of ", seconds_,
                  " s; give it a larger case");
    peak_bytes_ = std::max(peak_bytes_, ran.peak_memory_bytes);
  }

  std::optional<double> OwnSeconds() const override { return seconds_; }
  int64_t steps() const override { return StepsPerRun(work_); }
  int64_t tokens() const override { return TokensPerLatency(work_) * steps(); }

 private:
  Work work_;
  Guest::Run run_;
  std::optional<int64_t>& peak_bytes_;
  double seconds_ = 0;
};

}  // namespace

void GuestWorkload::Admit(const Work& work) const {
  if (model_.shape.layers > 0) {
    if (const auto overflow = ContextOverflow(work, model_.shape))
      throw Error(Fault::kInvalid, *overflow);
  }
  model_.guest.Admit(work);
}

protocol::Prepared GuestWorkload::MakeRoom() {
  int64_t sequences = 0;
  int64_t positions = model_.reference != nullptr ? model_.reference->length() : 0;
  for (const Work& work : cases_) {
    const absl::Status admitted = Capture([&] {
      Admit(work);
      return absl::OkStatus();
    });
    if (!admitted.ok()) continue;  // Its turn says why.
    sequences = std::max(sequences, work.batch_size);
    positions = std::max(positions, work.positions());
  }
  return sequences > 0 ? model_.guest.Prepare(sequences, positions) : protocol::Prepared();
}

void GuestWorkload::Check(size_t index, Evidence& evidence) {
  const Work& work = cases_[index];
  Admit(work);

  const std::optional<double> error =
      model_.reference != nullptr ? model_.guest.LogitError(work, *model_.reference) : std::nullopt;
  if (error && std::isfinite(*error)) evidence.logit_error = error;
  if (!error || *error <= model_.tolerance) return CountDrafts(work, evidence);
  throw Error(Fault::kInternal,
              "the correctness gate failed, so nothing was timed: logit_error is ", *error,
              ", and this set-up allows ", model_.tolerance,
              "; check that the engine runs this model in this precision");
}

std::vector<Token> GuestWorkload::PromptsFor(const Work& work) const {
  return (model_.has_draft ? NaturalPrompts : SyntheticPrompts)(
      model_.tokenizer, VocabOf(model_.shape), work.batch_size, work.prompt_end());
}

void GuestWorkload::CountDrafts(const Work& work, Evidence& evidence) const {
  if (!model_.has_draft || work.new_tokens < 3) return;
  const protocol::Ran ran = model_.guest.Start(work, PromptsFor(work))();
  if (ran.drafted_tokens == 0)
    throw Error(Fault::kInternal,
                "the engine did not use the draft; check that it takes these two models together");
  const int64_t rounds = work.batch_size * (work.new_tokens - 1) - ran.accepted_tokens;
  evidence.conditions[kDraftLength] = 1.0 * ran.drafted_tokens / std::max<int64_t>(rounds, 1);
  evidence.conditions[kAcceptance] = 1.0 * ran.accepted_tokens / ran.drafted_tokens;
}

std::unique_ptr<Runnable> GuestWorkload::Start(size_t index) {
  const Work& work = cases_[index];
  return std::make_unique<GuestRuns>(work, model_.guest.Start(work, PromptsFor(work)), peak_bytes_);
}

void GuestWorkload::Serve(const protocol::Serve& request, Meter& meter,
                          const std::function<void(const protocol::Event&)>& emit) {
  constexpr int64_t kPrompts = 16;
  const double start = meter.Seconds();
  const Work& work = cases_.at(request.index);
  const int64_t vocab = VocabOf(model_.shape);
  Evidence evidence;
  protocol::Ended ended{.index = request.index};
  protocol::Sampled use{.index = request.index};
  const auto opened = [&] {
    meter.ResetPeakMemory();
    use.cpu_seconds = -meter.CpuSeconds();
    if (request.reads_energy) emit(protocol::WindowOpened{});
  };
  const auto closed = [&](double seconds, int64_t requests) {
    use.cpu_seconds += meter.CpuSeconds();
    use.wall_seconds = seconds;
    use.peak_memory_bytes = meter.PeakMemoryBytes();
    if (request.reads_energy) emit(protocol::WindowClosed{seconds, requests * work.new_tokens});
  };
  try {
    Check(request.index, evidence);
    const ServingTarget target = model_.guest.Serve(work);
    emit(GenerateLoad(
        target, {work, request.sampling, request.limit_seconds - (meter.Seconds() - start),
                 SyntheticPrompts(model_.tokenizer, vocab, kPrompts, work.sequence_length), vocab,
                 opened, closed}));
    emit(use);
  } catch (const std::exception&) {
    ended.failure = CurrentFailure();
    if (ended.failure->fault == Fault::kEngineLost) throw;
  }
  ended.logit_error = evidence.logit_error;
  emit(ended);
}

}  // namespace ridgeline
