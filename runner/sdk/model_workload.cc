#include "runner/sdk/model_workload.h"

#include <cmath>

#include "runner/sdk/gate.h"
#include "runner/sdk/phases.h"

namespace ridgeline {
namespace {

class TrainingRun : public Runnable {
 public:
  // Ends with a step that updates the weights, so that the loss's scale has been found.
  TrainingRun(std::unique_ptr<Trainer> trainer, const Work& work, const std::vector<Token>& tokens)
      : trainer_(std::move(trainer)), work_(work) {
    constexpr int kMostTries = 24;
    trainer_->SetTokens(tokens, work.batch_size);
    for (int tries = 0; tries < kMostTries; ++tries) {
      trainer_->Step();
      const protocol::Trained step = trainer_->LatestStep();
      if (step.skipped) continue;
      if (std::isfinite(step.loss) && std::isfinite(step.gradient_norm)) return;
      break;
    }
    throw Error(
        Fault::kInternal,
        "the loss or its gradients are not finite, so nothing was timed; try a wider precision");
  }

  void Run() override { trainer_->Step(); }
  int64_t steps() const override { return 1; }
  int64_t tokens() const override { return TokensPerLatency(work_); }

 private:
  std::unique_ptr<Trainer> trainer_;
  Work work_;
};

class ModelWorkload : public Workload {
 public:
  ModelWorkload(Engine& engine, HeldModel& model, Draft draft, std::vector<Work> cases)
      : engine_(engine),
        held_(model),
        draft_(draft),
        cases_(std::move(cases)),
        prompts_(cases_.size()) {
    held_.reference();
    if (draft_.model != nullptr) draft_.model->reference();
  }

  size_t size() const override { return cases_.size(); }

  void Check(size_t index, Evidence& evidence) override {
    const Work& c = cases_[index];
    const Architecture& shape = held_.shape();
    if (const auto overflow = ContextOverflow(c, shape)) throw Error(Fault::kInvalid, *overflow);
    const auto write = Speculates(c) ? NaturalPrompts : SyntheticPrompts;
    const std::vector<Token>& prompts = prompts_[index] =
        write(held_.tokenizer().usable.get(), shape.vocab, c.batch_size, c.prompt_end());
    const double error =
        c.phase == Phase::kTrain ? TrainersError(c) : held_.LogitErrorOf(c, prompts);
    if (std::isfinite(error)) evidence.logit_error = error;
    CheckLogitError(error, held_.setup().formats());
    if (engine_.HasGraphs())
      evidence.conditions[kReplayedCondition] =
          c.phase != Phase::kTrain && held_.model().Replays(c);
    if (Speculates(c)) CheckSpeculation(c, prompts, evidence);
    if (shape.expert_layers() == 0) return;
    const Work routed_work =
        c.phase == Phase::kTrain ? Work{Phase::kPrefill, c.sequence_length, c.batch_size} : c;
    const RoutedExperts routed = CountExperts(held_.model(), shape, routed_work, prompts);
    evidence.conditions[kPromptExperts] = routed.prompt;
    if (routed.step > 0) evidence.conditions[kStepExperts] = routed.step;
  }

  std::unique_ptr<Runnable> Start(size_t index) override {
    const Work& c = cases_[index];
    if (c.phase == Phase::kTrain)
      return std::make_unique<TrainingRun>(held_.NewTrainer(), c, prompts_[index]);
    if (Speculates(c))
      return std::make_unique<SpeculativeTrial>(held_.model(), draft_.model->model(), draft_.tokens,
                                                c, prompts_[index]);
    return std::make_unique<Trial>(held_.model(), c, prompts_[index]);
  }

  void ResetPeakDeviceMemory() override { engine_.ResetPeakDeviceMemory(); }
  std::optional<int64_t> PeakDeviceMemoryBytes() override {
    return engine_.PeakDeviceMemoryBytes();
  }

 private:
  bool Speculates(const Work& c) const {
    return draft_.model != nullptr && c.phase == Phase::kGenerate;
  }

  double TrainersError(const Work& c) {
    if (c.sequence_length < 2)
      throw Error(Fault::kUnsupported,
                  "a sequence of one token has nothing to predict; make it longer");
    const RightLogits& right = held_.reference();
    const std::unique_ptr<Trainer> trainer = held_.NewTrainer();
    trainer->SetTokens(right.tokens(), 2);
    const std::vector<float> logits = trainer->Logits();
    const size_t vocab = held_.shape().vocab;
    LogitDistance distance;
    for (size_t at = 0; at < logits.size(); at += vocab)
      distance.Add(std::span(logits).subspan(at, vocab),
                   std::span(right.logits()).subspan(at, vocab));
    return distance.relative();
  }

  void CheckSpeculation(const Work& c, const std::vector<Token>& prompts, Evidence& evidence) {
    if (const auto overflow = ContextOverflow(c, draft_.model->shape()))
      throw Error(Fault::kInvalid, "for the draft, ", *overflow);
    const Formats formats = held_.setup().formats();
    CheckLogitError(draft_.model->LogitErrorOf(c, prompts), formats, "the draft's logit_error");
    std::vector<Token> generated;
    {
      const SpeculativeTrial trial(held_.model(), draft_.model->model(), draft_.tokens, c, prompts);
      trial.AddConditions(evidence);
      generated = trial.generated();
    }
    CheckAgainstPlainSteps(held_.model(), c, prompts, generated, ToleranceOf(formats));
  }

  Engine& engine_;
  HeldModel& held_;
  Draft draft_;
  std::vector<Work> cases_;
  std::vector<std::vector<Token>> prompts_;
};

}  // namespace

std::unique_ptr<Workload> NewModelWorkload(Engine& engine, HeldModel& model, Draft draft,
                                           std::vector<Work> cases) {
  return std::make_unique<ModelWorkload>(engine, model, draft, std::move(cases));
}

}  // namespace ridgeline
