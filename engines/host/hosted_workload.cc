#include "engines/host/hosted_workload.h"

#include <algorithm>
#include <cmath>

#include "common/system/status.h"
#include "engines/host/load_generator.h"
#include "measure/keys.h"
#include "runner/sdk/turns.h"

namespace ridgeline {

void HostedWorkload::Admit(const Work& work) const {
  if (const Architecture& shape = weights_.source().shape; shape.layers > 0) {
    if (const auto overflow = ContextOverflow(work, shape)) throw Error(Fault::kInvalid, *overflow);
  }
  hosted_.Admit(work);
}

protocol::Prepared HostedWorkload::MakeRoom(const std::function<void()>& provide_files) {
  int64_t sequences = 0;
  int64_t positions = 0;
  for (const Work& work : cases_) {
    const absl::Status admitted = Capture([&] {
      Admit(work);
      return absl::OkStatus();
    });
    if (!admitted.ok()) continue;  // Its turn says why.
    sequences = std::max(sequences, work.batch_size);
    positions =
        std::max(positions, TraitsOf(work.phase).needs_server ? PositionsToServe(work, entries_)
                                                              : work.positions());
  }
  if (sequences == 0) return {};
  provide_files();
  if (const RightLogits* reference = weights_.Reference())
    positions = std::max(positions, reference->length());
  if (std::ranges::count(entries_, PromptEntry::Form::kText, &PromptEntry::form) <
      std::ssize(entries_))
    hosted_.ExpectChats();
  protocol::Prepared found = hosted_.Prepare(sequences, positions);
  if (hosted_.facts() != nullptr) facts_ = *hosted_.facts();
  if (const Architecture& shape = weights_.source().shape; shape.layers > 0)
    facts_.vocabulary.size = shape.vocab;
  prompts_.emplace(weights_.tokenizer(), facts_.vocabulary);
  return found;
}

void HostedWorkload::Check(size_t index, Evidence& evidence) {
  const Work& work = cases_[index];
  Admit(work);
  facts_.Admit(work);
  audits_.erase(index);
  audits_.try_emplace(index, work, has_draft_, evidence);
  if (facts_.speculates && !has_draft_ && TraitsOf(work.phase).makes_tokens)
    evidence.flags.insert(kSpeculativeFlag);

  const int64_t rows =
      work.batch_size * (TraitsOf(work.phase).times_steps ? 1 : work.sequence_length);
  if (facts_.moves_weights_from && rows >= *facts_.moves_weights_from)
    evidence.flags.insert(kPartlyOnCpuFlag);
  const RightLogits* const reference = weights_.Reference();
  const std::optional<double> error =
      reference != nullptr ? hosted_.LogitError(work, *reference) : hosted_.ErrorBesideCpu();
  if (error && std::isfinite(*error)) evidence.logit_error = error;
  // Two back ends round in unlike ways, and unrelated odds are 2 or more apart.
  constexpr double kToleranceBesideCpu = 1.2;
  const double tolerance = reference != nullptr ? weights_.Tolerance() : kToleranceBesideCpu;
  if (!error || *error <= tolerance) return;
  throw Error(Fault::kInternal,
              "the correctness gate failed, so nothing was timed: logit_error is ", *error,
              ", and this set-up allows ", tolerance,
              "; check that the engine runs this model in this precision");
}

std::unique_ptr<Runnable> HostedWorkload::Start(size_t index) {
  const Work& work = cases_[index];
  return NewAuditedRuns(work, hosted_.Start(work, *prompts_), audits_.at(index), peak_bytes_);
}

void HostedWorkload::Serve(const protocol::Serve& request, Meter& meter,
                           const std::function<void(const protocol::Event&)>& emit) {
  const double start = meter.Seconds();
  const Work& work = cases_.at(request.index);
  Evidence evidence;
  protocol::Ended ended{.index = request.index};
  protocol::Sampled use{.index = request.index};
  const auto opened = [&] {
    meter.ResetPeakMemory();
    use.cpu_seconds = -meter.CpuSeconds();
    if (request.reads_energy) emit(protocol::WindowOpened{});
  };
  const auto closed = [&](double seconds, int64_t tokens) {
    use.cpu_seconds += meter.CpuSeconds();
    use.wall_seconds = seconds;
    use.peak_memory_bytes = meter.PeakMemoryBytes();
    if (request.reads_energy) emit(protocol::WindowClosed{seconds, tokens});
  };
  try {
    Check(request.index, evidence);
    const ServingTarget target = hosted_.Serve(work);
    Conversations conversations(target, work, *prompts_, entries_);
    emit(GenerateLoad(target,
                      {work, request.sampling, request.limit_seconds - (meter.Seconds() - start),
                       conversations, *hosted_.facts(), opened, closed, request.stop_above}));
    emit(use);
  } catch (const std::exception&) {
    ended.failure = CurrentFailure();
    if (ended.failure->fault == Fault::kEngineLost) throw;
  }
  ended.logit_error = evidence.logit_error;
  ended.flags = evidence.flags;
  emit(ended);
}

}  // namespace ridgeline
