#include "runner/sdk/runner.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <map>

#include "model/text/prompts.h"
#include "runner/sdk/calibration.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/matmul_workload.h"
#include "runner/sdk/model_workload.h"
#include "runner/sdk/narrated_tensors.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/pipe.h"
#include "runner/sdk/quantizer.h"

namespace ridgeline {
namespace {

class Runner {
 public:
  Runner(Engine& engine, AgentPipe& pipe) : engine_(engine), pipe_(pipe) {}

  void Answer(const protocol::Request& request) {
    std::visit([this](const auto& known) { Handle(known); }, request);
  }

 private:
  void Emit(const protocol::Event& event) { pipe_.Emit(event); }

  template <typename Other>
  void Handle(const Other&) {
    throw Error(Fault::kUnsupported, "this runner takes no ", Other::kType, " request");
  }

  HeldModel& held() {
    if (!held_) throw Error(Fault::kInvalid, "no model is loaded; send a load request first");
    return *held_;
  }

  void Handle(const protocol::Describe&) {
    Emit(protocol::Described{.backends = engine_.Backends(), .own_version = kProtocolVersion});
  }

  void Handle(const protocol::Check& request) {
    const std::unique_ptr<TensorSource> weights =
        InPrecision(SeededTensors({1, 64, 1, 64, 256, 128, 32}, 0), request.setup.precision);
    RightLogits reference(*weights);
    const Work c{Phase::kForward, reference.length(), 2};
    const std::unique_ptr<Model> tiny = engine_.Load(*weights, request.setup);
    CheckLogitError(LogitError(*tiny, reference, c, reference.tokens()), request.setup.formats());
  }

  void Handle(const protocol::Load& request) {
    prepared_.reset();
    held_.reset();
    draft_.reset();
    multiplier_.reset();
    loaded_ = request;
    if (request.workload == kMatmulWorkload) {
      operands_ = MatmulOperands();
      multiplier_ = engine_.NewMultiplier(request.setup, operands_);
      return;
    }
    const auto narrate = [this](const protocol::Progressed& event) {
      if (loaded_.narrates) Emit(event);
    };
    auto model = std::make_unique<HeldModel>(engine_, request, narrate);
    if (request.draft_tokens > kMostDraftTokens)
      throw Error(Fault::kInvalid, "a draft proposes at most ", kMostDraftTokens, " tokens");
    if (request.draft_tokens > 0) {
      protocol::Load of_draft = request;
      of_draft.model = request.draft;
      of_draft.setup.sparsity.clear();
      draft_ = std::make_unique<HeldModel>(engine_, of_draft, narrate);
      RequireSameVocabulary({model->shape().vocab, model->tokenizer().usable.get()},
                            {draft_->shape().vocab, draft_->tokenizer().usable.get()});
    }
    held_ = std::move(model);
    if (request.narrates) Emit(held_->Findings());
  }

  PreparedCases& prepared() {
    if (!prepared_)
      throw Error(Fault::kInvalid, "there are no cases; send a prepare request first");
    return *prepared_;
  }

  void Handle(const protocol::Prepare& request) {
    prepared_.reset();
    workload_ = multiplier_
                    ? NewMatmulWorkload(*multiplier_, operands_, request.matmuls, ProcessMeter())
                    : NewModelWorkload(engine_, held(), {draft_.get(), loaded_.draft_tokens},
                                       request.cases);
    prepared_.emplace(
        request.sampling,
        Bench{.workload = *workload_,
              .meter = ProcessMeter(),
              .emit = [this](const protocol::Event& event) { Emit(event); },
              .count = loaded_.setup.backend == "cpu" ? CountHardwareEvents : nullptr});
  }

  void Handle(const protocol::Turn& request) {
    if (const auto sampled = prepared().TakeTurn(request)) Emit(*sampled);
  }

  void Handle(const protocol::Conclude& request) { prepared().Conclude(request); }

  // Probes shift the heap, which would set this process's timings apart from others'.
  void RequireNoModel() const {
    if (held_) throw Error(Fault::kInvalid, "a runner with a model runs no probes");
  }

  void Handle(const protocol::Calibrate& request) {
    RequireNoModel();
    Emit(protocol::Probed{
        RunProbes(engine_.Probes(request.setup, request.levels, request.arithmetic), request.passes,
                  ProcessMeter())});
  }

  void Handle(const protocol::ProbeTurn& request) {
    RequireNoModel();
    const std::string arithmetic(ArithmeticIn(request.ceiling));
    std::vector<Probe>& probes = kept_probes_[protocol::Encode(
        protocol::ProbeTurn{request.setup, request.levels, arithmetic})];
    if (probes.empty()) probes = engine_.Probes(request.setup, request.levels, arithmetic);
    const Probe* const probe = FindProbe(probes, request.ceiling, request.probe);
    if (probe == nullptr) throw Error(Fault::kInvalid, "there is no probe ", request.probe);
    Emit(protocol::Probed{RunProbes({probe, 1}, 1, ProcessMeter())});
  }

  void Handle(const protocol::Generate& request) {
    if (!held().tokenizer().usable) throw Error(Fault::kInvalid, held().tokenizer().problem);
    const Tokenizer& tokenizer = *held().tokenizer().usable;
    const std::vector<Token> prompt = tokenizer.EncodePrompt(request.prompt);
    const Work c{Phase::kGenerate, std::ssize(prompt), 1, request.new_tokens};
    CheckInput(c, prompt);
    const auto answer = [&](auto&& trial) {
      trial.Run();
      Emit(protocol::Generated{prompt, trial.generated(), tokenizer.Decode(trial.generated())});
    };
    if (!draft_) return answer(Trial(held().model(), c, prompt));
    if (const auto overflow = ContextOverflow(c, draft_->shape()))
      throw Error(Fault::kInvalid, "for the draft, ", *overflow);
    answer(SpeculativeTrial(held().model(), draft_->model(), loaded_.draft_tokens, c, prompt));
  }

  void Handle(const protocol::Train& request) {
    CheckInput(request.work, request.tokens);
    prepared_.reset();
    const std::unique_ptr<Trainer> trainer = held().NewTrainer();
    trainer->SetTokens(request.tokens, request.work.batch_size);
    for (int64_t step = 0; step < request.steps; ++step) {
      trainer->Step();
      Emit(trainer->LatestStep());
    }
  }

  void Handle(const protocol::Mark& request) {
    const Work& work = request.work;
    const std::vector<Token> prompts = SyntheticPrompts(
        held().tokenizer().usable.get(), held().shape().vocab, work.batch_size, work.prompt_end());
    CheckInput(work, prompts);
    std::vector<Span> spans;
    Trial trial(held().model(), work, prompts);
    trial.TraceInto(&spans);
    trial.Run();
  }

  void Handle(const protocol::WriteLogits& request) {
    CheckInput(request.work, request.prompts);
    const std::vector<float> logits = AllLogits(held().model(), request.work, request.prompts);
    std::ofstream file(request.path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float));
    if (!file.flush()) throw Error(Fault::kInvalid, "cannot write ", request.path);
  }

  void CheckInput(const Work& c, const std::vector<Token>& prompts) {
    const Architecture& shape = held().shape();
    if (prompts.empty()) throw Error(Fault::kInvalid, "the prompt is empty; give some text");
    if (std::ssize(prompts) != c.batch_size * c.prompt_end()) {
      throw Error(Fault::kInvalid, "the prompts must be ", c.batch_size, " × ", c.prompt_end(),
                  " tokens");
    }
    if (const auto overflow = ContextOverflow(c, shape)) throw Error(Fault::kInvalid, *overflow);
    CheckTokens(prompts, shape.vocab);
  }

  Engine& engine_;
  AgentPipe& pipe_;
  std::unique_ptr<HeldModel> held_;
  std::unique_ptr<HeldModel> draft_;
  Operands operands_;
  std::unique_ptr<Multiplier> multiplier_;
  protocol::Load loaded_;
  std::unique_ptr<Workload> workload_;
  std::optional<PreparedCases> prepared_;
  std::map<std::string, std::vector<Probe>> kept_probes_;  // By set-up, levels and arithmetic.
};

}  // namespace

int RunnerMain(Engine& engine) {
  AgentPipe pipe;
  if (isatty(STDIN_FILENO) != 0) {
    std::cerr << "Agents start this program and send it JSON lines. Try `agent devices`.\n";
    for (const Backend& backend : engine.Backends()) {
      std::cerr << backend.name << " (" << backend.engine_version
                << "): " << (backend.devices.empty() ? backend.problem : "ready") << "\n";
    }
  }
  Runner runner(engine, pipe);
  pipe.Serve([&](const protocol::Request& request) { runner.Answer(request); });
  return EXIT_SUCCESS;
}

}  // namespace ridgeline
