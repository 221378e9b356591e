#include "engines/host/host.h"

#include <cstdlib>

#include <unistd.h>
#include "common/system/paths.h"
#include "engines/host/hosted_weights.h"
#include "engines/host/hosted_workload.h"
#include "engines/kinds/kinds.h"
#include "engines/support/group_meter.h"
#include "platform/process/guard.h"
#include "runner/sdk/pipe.h"
#include "runner/sdk/speculation.h"
#include "runner/sdk/turns.h"

namespace ridgeline {
namespace {

class Host {
 public:
  Host(const EngineDeclaration& engine, std::filesystem::path scratch)
      : engine_(engine), scratch_(std::move(scratch)) {
    hosted_ = KindOf(engine).host({engine, scratch_, [this](const std::string& words) {
                                     pipe_.Emit(protocol::Printed{words});
                                   }});
  }

  void Serve() {
    pipe_.Serve([this](const protocol::Request& request) {
      std::visit([this](const auto& known) { Handle(known); }, request);
    });
  }

 private:
  template <typename Other>
  void Handle(const Other&) {
    throw Error(Fault::kUnsupported, "another engine takes no ", Other::kType, " request");
  }

  void Handle(const protocol::Describe&) {
    pipe_.Emit(
        protocol::Described{.backends = hosted_->Describe(), .own_version = kProtocolVersion});
  }

  void Handle(const protocol::Load& request) {
    if (load_) throw Error(Fault::kInvalid, "this process has a model already");
    protocol::Load& load = load_.emplace(request);
    if (load.setup.threads > 0)
      setenv("OMP_NUM_THREADS", std::to_string(load.setup.threads).c_str(), 1);
    const auto narrate = [this](const protocol::Progressed& event) { pipe_.Emit(event); };
    weights_.emplace(engine_, load, scratch_ / "model", narrate);
    if (load.draft_tokens > 0) {
      protocol::Load of_draft = load;
      of_draft.model = load.draft;
      const HostedWeights& draft = draft_.emplace(engine_, of_draft, scratch_ / "draft", narrate);
      if (load.model.shape.layers > 0)
        RequireSameVocabulary({load.model.shape.vocab, weights_->tokenizer()},
                              {load.draft.shape.vocab, draft.tokenizer()});
      load.draft = draft.source();
    }
    load.model = weights_->source();
    if (!engine_.traits.is_server) ProvideFiles();  // A server starts only when it has cases.
    hosted_->Load(load);
    protocol::Loaded found = weights_->Findings();
    if (const auto replays = hosted_->replays()) found.conditions[kReplayedCondition] = *replays;
    pipe_.Emit(found);
  }

  void Handle(const protocol::Prompts& request) {
    WithholdServersWords();
    if (request.is_first) prompts_text_.clear();
    prompts_text_ += request.text;
  }

  void ProvideFiles() {
    weights_->ProvideFile();
    if (draft_) draft_->ProvideFile();
  }

  void Handle(const protocol::Prepare& request) {
    if (!weights_) throw Error(Fault::kInvalid, "no model is loaded; send a load request first");
    const protocol::Load& load = *load_;
    prepared_.reset();
    workload_ = std::make_unique<HostedWorkload>(
        *hosted_, *weights_, draft_.has_value(), request.cases,
        load.prompts.empty() ? std::vector<PromptEntry>()
                             : ParsePrompts(std::exchange(prompts_text_, {})));
    pipe_.Emit(workload_->MakeRoom([this] { ProvideFiles(); }));
    meter_ = NewGroupMeter(/*holds_model=*/load.setup.backend == "cpu" && !engine_.is_running());
    prepared_.emplace(request.sampling,
                      Bench{*workload_, *meter_, [this](const auto& event) { pipe_.Emit(event); }});
  }

  PreparedCases& prepared() {
    if (!prepared_)
      throw Error(Fault::kInvalid, "there are no cases; send a prepare request first");
    return *prepared_;
  }

  void Handle(const protocol::Turn& request) {
    if (const auto sampled = prepared().TakeTurn(request)) pipe_.Emit(*sampled);
  }

  void Handle(const protocol::Serve& request) {
    prepared();
    workload_->Serve(request, *meter_, [this](const auto& event) { pipe_.Emit(event); });
  }

  void Handle(protocol::Conclude request) {
    request.profile = false;  // Its operators cannot be seen from outside.
    prepared().Conclude(request);
  }

  const EngineDeclaration& engine_;
  std::filesystem::path scratch_;
  AgentPipe pipe_;
  std::unique_ptr<HostedEngine> hosted_;
  std::optional<protocol::Load> load_;
  std::string prompts_text_;
  std::optional<HostedWeights> weights_;
  std::optional<HostedWeights> draft_;
  std::unique_ptr<HostedWorkload> workload_;
  std::unique_ptr<Meter> meter_;
  std::optional<PreparedCases> prepared_;
};

void SetEngineVariables(const EngineDeclaration& engine) {
  // The shell's key is for some other server.
  for (const char* variable : {kDeclarationVariable, "OPENAI_API_KEY"}) unsetenv(variable);
  for (const char* flag : {"DO_NOT_TRACK", "VLLM_NO_USAGE_STATS", "TRTLLM_NO_USAGE_STATS",
                           "HF_HUB_DISABLE_TELEMETRY", "OLLAMA_NO_CLOUD"})
    setenv(flag, "1", 1);
  for (const auto& [name, value] : engine.env) setenv(name.c_str(), value.c_str(), 1);
  for (const char* token : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) unsetenv(token);
  setenv("HF_TOKEN_PATH", "/dev/null", 1);
  for (const char* flag : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "LLAMA_OFFLINE"})
    setenv(flag, "1", 1);
}

}  // namespace

void HostEngine(const EngineDeclaration& engine) {
  const std::filesystem::path scratch = StartGuard(CacheHome() / "ridgeline/scratch");
  std::filesystem::current_path(engine.folder);
  SetEngineVariables(engine);
  Host(engine, scratch).Serve();
}

}  // namespace ridgeline
