#include "runner/sdk/runner.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>

#include "measure/keys.h"
#include "model/checkpoint.h"
#include "model/text/prompts.h"
#include "runner/sdk/calibration.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/late_gate.h"
#include "runner/sdk/matmul_workload.h"
#include "runner/sdk/model_workload.h"
#include "runner/sdk/narrated_tensors.h"
#include "runner/sdk/perplexity.h"
#include "runner/sdk/phases.h"
#include "runner/sdk/pipe.h"
#include "runner/sdk/quantizer.h"
#include "runner/sdk/rounds.h"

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

  Model& model() const {
    if (!model_) throw Error(Fault::kInvalid, "no model is loaded; send a load request first");
    return *model_;
  }

  void Handle(const protocol::Describe&) {
    protocol::Described described{engine_.Backends()};
    for (Backend& backend : described.backends) backend.understands = Understood();
    Emit(described);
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
    model_.reset();
    tokenizer_ = {};
    reference_.reset();
    logit_errors_.clear();
    multiplier_.reset();
    loaded_ = request;
    if (request.workload == kMatmulWorkload) {
      operands_ = MatmulOperands();
      multiplier_ = engine_.NewMultiplier(request.setup, operands_);
      return;
    }
    if (request.workload != kGpt2Workload) {
      throw Error(Fault::kUnsupported, "this runner has no workload '", request.workload,
                  "'; upgrade the agent");
    }
    const protocol::ModelSource& source = request.model;
    const bool random = source.folder.empty();
    const Precision precision = request.setup.precision;
    auto stored = random ? SeededTensors(source.shape, source.seed) : OpenCheckpoint(source.folder);
    const bool quantizes = RecipeOf(precision) && stored->precision() != Name(precision);
    weights_ = std::make_unique<NarratedTensors>(InPrecision(std::move(stored), precision),
                                                 ProcessMeter(), [this](const auto& event) {
                                                   if (loaded_.narrates) Emit(event);
                                                 });
    if (!random) tokenizer_ = OpenTokenizer(source.folder, weights_->architecture().vocab);
    CheckKvType(weights_->architecture(), request.setup);
    weights_->Begin(quantizes ? "quantizing" : "loading");
    model_ = engine_.Load(*weights_, request.setup);
    weights_->Begin("");
    if (request.narrates) Emit(FindingsOnLoad());
  }

  static void CheckKvType(const Architecture& shape, const Setup& setup) {
    if (setup.kv_type != KvType::kQ8_0 || shape.head_width % kGroupNumbers == 0) return;
    throw Error(Fault::kUnsupported, "a q8_0 KV cache needs a head width that is a multiple of ",
                kGroupNumbers, ", and it is ", shape.head_width, "; use fp16");
  }

  protocol::Loaded FindingsOnLoad() {
    protocol::Loaded loaded =
        RecipeOf(loaded_.setup.precision) ? FindBlocks(*weights_) : protocol::Loaded();
    for (const auto& [name, value] : model().Conditions()) loaded.conditions[name] = value;
    if (loaded_.quality && tokenizer_.usable)
      loaded.perplexity = Perplexity(model(), weights_->architecture(), *tokenizer_.usable);
    return loaded;
  }

  Bench BenchFor(const std::vector<Work>& cases, const std::vector<MatmulCase>& matmuls) {
    prepared_.reset();
    workload_ = multiplier_ ? NewMatmulWorkload(*multiplier_, operands_, matmuls, ProcessMeter())
                            : ModelWorkloadOf(cases);
    return {.workload = *workload_,
            .meter = ProcessMeter(),
            .emit = [this](const protocol::Event& event) { Emit(event); },
            .count = loaded_.setup.backend == "cpu" ? CountHardwareEvents : nullptr};
  }

  PreparedCases& prepared() {
    if (!prepared_)
      throw Error(Fault::kInvalid, "there are no cases; send a prepare request first");
    return *prepared_;
  }

  void Handle(const protocol::Prepare& request) {
    prepared_.emplace(request.sampling, BenchFor(request.cases, request.matmuls));
  }

  void Handle(const protocol::Turn& request) {
    if (const auto sampled = prepared().TakeTurn(request)) Emit(*sampled);
  }

  void Handle(const protocol::Conclude& request) { prepared().Conclude(request); }

  void Handle(const protocol::Measure& request) {
    MeasureInRounds(request, BenchFor(request.cases, request.matmuls));
  }

  std::unique_ptr<Workload> ModelWorkloadOf(const std::vector<Work>& cases) {
    Model& loaded = model();
    if (!reference_) {
      std::string digest = loaded_.model.digest;
      if (!digest.empty() && RecipeOf(loaded_.setup.precision))
        digest += Concat("-", Name(loaded_.setup.precision));
      weights_->Begin("running the reference pass of");
      reference_.emplace(*weights_, tokenizer_.usable.get(), loaded_.reference_cache, digest);
      weights_->Begin("");
    }
    const Architecture& shape = weights_->architecture();
    const auto logit_error = [this, &loaded](const Work& c, const std::vector<Token>& prompts) {
      if (!logit_errors_.contains(c)) {
        const double error = LogitError(loaded, *reference_, c, prompts, loaded_.setup.formats());
        if (error <= ToleranceOf(loaded_.setup.formats())) {
          CheckLatePositions(
              [this](const TensorSource& small) { return engine_.Load(small, loaded_.setup); },
              weights_->architecture(), c, loaded_.setup.formats());
        }
        logit_errors_.emplace(c, error);
      }
      return logit_errors_.at(c);
    };
    return NewModelWorkload(
        {loaded, shape, tokenizer_.usable.get(), loaded_.setup.formats(), logit_error}, cases);
  }

  void Handle(const protocol::Calibrate& request) {
    if (model_ && request.setup != loaded_.setup) {
      throw Error(Fault::kInvalid, "a runner with a model calibrates only that model's setup");
    }
    const std::vector<Probe> probes = engine_.Probes(request.setup, request.levels);
    Emit(protocol::Probed{RunProbes(probes, request.passes, ProcessMeter())});
  }

  void Handle(const protocol::ProbeTurn& request) {
    if (model_) throw Error(Fault::kInvalid, "a runner with a model takes no turns with probes");
    std::vector<Probe>& probes =
        kept_probes_[protocol::Encode(protocol::ProbeTurn{request.setup, request.levels})];
    if (probes.empty()) probes = engine_.Probes(request.setup, request.levels);
    const auto probe = std::ranges::find_if(probes, [&](const Probe& one) {
      return one.ceiling == request.ceiling && one.name == request.probe;
    });
    if (probe == probes.end()) throw Error(Fault::kInvalid, "there is no probe ", request.probe);
    Emit(protocol::Probed{RunProbes({&*probe, 1}, 1, ProcessMeter())});
  }

  void Handle(const protocol::Generate& request) {
    Model& loaded = model();
    if (!tokenizer_.usable) throw Error(Fault::kInvalid, tokenizer_.problem);
    const Tokenizer& tokenizer = *tokenizer_.usable;
    const std::vector<Token> prompt = tokenizer.EncodePrompt(request.prompt);
    const Work c{Phase::kGenerate, std::ssize(prompt), 1, request.new_tokens};
    CheckInput(c, prompt);
    Trial trial(loaded, c, prompt);
    trial.Run();
    Emit(protocol::Generated{prompt, trial.generated(), tokenizer.Decode(trial.generated())});
  }

  void Handle(const protocol::Mark& request) {
    const Work& work = request.work;
    Model& loaded = model();
    const std::vector<Token> prompts =
        SyntheticPrompts(tokenizer_.usable.get(), weights_->architecture().vocab, work.batch_size,
                         work.prompt_end());
    CheckInput(work, prompts);
    std::vector<Span> spans;
    Trial trial(loaded, work, prompts);
    trial.TraceInto(&spans);
    trial.Run();
  }

  void Handle(const protocol::WriteLogits& request) {
    Model& loaded = model();
    CheckInput(request.work, request.prompts);
    const std::vector<float> logits = AllLogits(loaded, request.work, request.prompts);
    std::ofstream file(request.path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float));
    if (!file.flush()) throw Error(Fault::kInvalid, "cannot write ", request.path);
  }

  void CheckInput(const Work& c, const std::vector<Token>& prompts) const {
    const Architecture& shape = weights_->architecture();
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
  std::unique_ptr<NarratedTensors> weights_;
  FoundTokenizer tokenizer_;
  std::unique_ptr<Model> model_;
  Operands operands_;
  std::unique_ptr<Multiplier> multiplier_;
  protocol::Load loaded_;
  std::optional<RightLogits> reference_;
  std::map<Work, double> logit_errors_;  // Of the cases that this model has been through.
  std::unique_ptr<Workload> workload_;
  std::optional<PreparedCases> prepared_;
  std::map<std::string, std::vector<Probe>> kept_probes_;  // By set-up and levels.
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
