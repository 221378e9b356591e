#include "engines/host.h"

#include <algorithm>
#include <cstdlib>

#include <unistd.h>
#include "common/system/paths.h"
#include "engines/gguf_writer.h"
#include "engines/group_meter.h"
#include "engines/guard.h"
#include "engines/guest_workload.h"
#include "measure/keys.h"
#include "model/checkpoint.h"
#include "model/formats/gguf_names.h"
#include "runner/sdk/gate.h"
#include "runner/sdk/narrated_tensors.h"
#include "runner/sdk/pipe.h"
#include "runner/sdk/quantizer.h"
#include "runner/sdk/turns.h"

namespace ridgeline {
namespace {

// For weights that the engine has rounded in a way of its own. Another model's logits give over 1.
constexpr double kLooseTolerance = 0.6;

class Host {
 public:
  Host(const EngineDeclaration& engine, std::filesystem::path scratch)
      : engine_(engine), scratch_(std::move(scratch)) {
    const auto make = engine.kind == kLlamaKind    ? NewLlamaServer
                      : engine.kind == kOpenAiKind ? NewOpenAiServer
                                                   : NewPipedRunner;
    guest_ = make(engine, scratch_);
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
    protocol::Described described{guest_->Describe()};
    for (Backend& backend : described.backends) backend.understands = Understood();
    pipe_.Emit(described);
  }

  void Handle(const protocol::Load& request) {
    if (load_) throw Error(Fault::kInvalid, "this process has a model already");
    protocol::Load& load = load_.emplace(request);
    if (load.setup.threads > 0)
      setenv("OMP_NUM_THREADS", std::to_string(load.setup.threads).c_str(), 1);
    if (load.model.shape.layers > 0) OpenWeights(load);
    ChooseFile(load);
    guest_->Load(load);
    pipe_.Emit(has_our_weights_ && !load.as_stored && RecipeOf(load.setup.precision)
                   ? FindBlocks(*weights_)
                   : protocol::Loaded());
  }

  void OpenWeights(const protocol::Load& load) {
    const protocol::ModelSource& source = load.model;
    const bool random = source.folder.empty();
    auto weights =
        random ? SeededTensors(source.shape, source.seed) : OpenCheckpoint(source.folder);
    if (!random) tokenizer_ = OpenTokenizer(source.folder, source.shape.vocab);
    file_fits_ = load.as_stored ? !random && IsGguf(source.folder)
                                : weights->precision() == Name(load.setup.precision);
    has_our_weights_ = !engine_.is_remote() && (file_fits_ || engine_.is_given_gguf());
    reference_name_ = source.digest;
    if (has_our_weights_ && !load.as_stored && RecipeOf(load.setup.precision)) {
      weights = InPrecision(std::move(weights), load.setup.precision);
      reference_name_ += Concat("-", Name(load.setup.precision));
    }
    weights_ = std::make_unique<NarratedTensors>(std::move(weights), ProcessMeter(),
                                                 [this](const auto& event) { pipe_.Emit(event); });
  }

  void ChooseFile(protocol::Load& load) {
    const bool is_gguf = !load.model.folder.empty() && IsGguf(load.model.folder);
    const std::string_view precision = Name(load.setup.precision);
    if (engine_.is_remote() || file_fits_ || (is_gguf && load.as_stored)) return;
    if (!engine_.is_given_gguf()) {
      if (!is_gguf) return;
      throw Error(Fault::kUnsupported, "the file is not known to hold ", precision,
                  ", and this engine takes it as it is; name no precision");
    }
    if (!weights_) {
      throw Error(Fault::kUnsupported, "Ridgeline cannot write this model as a GGUF file in ",
                  precision, "; name a GGUF file of it, and no precision");
    }
    const std::filesystem::path file = scratch_.parent_path().parent_path() / "gguf" /
                                       Concat(load.model.digest, "-", precision, ".gguf");
    if (!std::filesystem::exists(file)) {
      weights_->Begin("writing a GGUF file of");
      WriteGguf(*weights_, load.setup.precision, scratch_ / "partial.gguf");
      weights_->Begin("");
      std::filesystem::create_directories(file.parent_path());
      std::filesystem::rename(scratch_ / "partial.gguf", file);
    }
    load.model.folder = file;
    load.model.has_placeholder_tokens = true;
  }

  double Tolerance(const protocol::Load& load) const {
    const bool rounds_its_own_way = load.as_stored || RecipeOf(load.setup.precision);
    if (rounds_its_own_way && !has_our_weights_) return kLooseTolerance;
    if (load.as_stored) return ToleranceOf(Precision::kQ8_0);
    // Servers keep tables and attention in fp16 whatever the weights are.
    const bool is_server = engine_.kind == kLlamaKind || engine_.kind == kOpenAiKind;
    return std::max(ToleranceOf(load.setup.formats()),
                    is_server ? ToleranceOf(Precision::kFp16) : 0);
  }

  void Handle(const protocol::Prepare& request) {
    if (!load_) throw Error(Fault::kInvalid, "no model is loaded; send a load request first");
    const protocol::Load& load = *load_;
    prepared_.reset();
    if (weights_ && !reference_) {
      weights_->Begin("running the reference pass of");
      reference_.emplace(*weights_, tokenizer_.usable.get(), load.reference_cache, reference_name_);
      weights_->Begin("");
    }
    workload_ = std::make_unique<GuestWorkload>(
        GuestModel{*guest_, load.model.shape, tokenizer_.usable.get(),
                   reference_ ? &*reference_ : nullptr, Tolerance(load)},
        request.cases);
    pipe_.Emit(workload_->MakeRoom());
    meter_ = NewGroupMeter(/*holds_model=*/load.setup.backend == "cpu");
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
  std::unique_ptr<Guest> guest_;
  std::optional<protocol::Load> load_;
  std::unique_ptr<NarratedTensors> weights_;  // Null for a model that Ridgeline does not know.
  bool file_fits_ = false;                    // It is a GGUF file in the set-up's precision.
  bool has_our_weights_ = false;              // The guest's are exactly `weights_`.
  FoundTokenizer tokenizer_;
  std::string reference_name_;
  std::optional<RightLogits> reference_;
  std::unique_ptr<GuestWorkload> workload_;
  std::unique_ptr<Meter> meter_;
  std::optional<PreparedCases> prepared_;
};

void SetGuestVariables() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const std::string& entry : entries) {
    if (!entry.starts_with(kGuestVariablePrefix)) continue;
    const std::string name = entry.substr(0, entry.find('='));
    unsetenv(name.c_str());
    setenv(name.substr(kGuestVariablePrefix.size()).c_str(), entry.substr(name.size() + 1).c_str(),
           1);
  }
  for (const char* token : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) unsetenv(token);
  setenv("HF_TOKEN_PATH", "/dev/null", 1);
  for (const char* flag : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "LLAMA_OFFLINE"})
    setenv(flag, "1", 1);
}

}  // namespace

void HostEngine(const EngineDeclaration& engine) {
  const std::filesystem::path scratch = StartGuard(CacheHome() / "ridgeline/scratch");
  std::filesystem::current_path(engine.folder);
  SetGuestVariables();
  Host(engine, scratch).Serve();
}

}  // namespace ridgeline
