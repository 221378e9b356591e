#include "common/rpc/engine_offers.h"
#include "engines/kinds/kinds.h"
#include "engines/support/ollama_api.h"
#include "engines/support/ollama_models.h"
#include "engines/support/requested_runs.h"
#include "measure/keys.h"

// A running Ollama, with any model that it has.
namespace ridgeline {
namespace {

HttpClient ClientOfOllama(const EngineDeclaration& engine) {
  return {engine.url + (engine.url.ends_with("/v1") ? "" : "/v1"), engine.ApiKey()};
}

class OllamaServer : public HostedEngine {
 public:
  explicit OllamaServer(const Hosting& hosting) : engine_(hosting.engine) {}

  // It does not say which back end it has for a GPU, and uses Vulkan only if its owner turns that
  // on.
  std::vector<Backend> Describe() override {
    EngineDevice device;
    for (const std::string_view name : kPrecisionNames)
      device.precisions.push_back(ParsePrecision(name));
    std::vector<std::string> names = engine_.devices;
    if (names.empty()) names = {"cpu", "cuda", "rocm"};
    if (engine_.is_remote()) names = {kRemoteBackend};
    std::vector<Backend> backends;
    backends.reserve(names.size());
    for (const std::string& name : names) backends.push_back({.name = name, .devices = {device}});
    return backends;
  }

  void Load(const protocol::Load& request) override { load_ = request; }

  void Admit(const Work& work) const override {
    AdmitRequested(work);
    AdmitBatch(engine_, work.batch_size, /*usual_most=*/64);
  }

  void ExpectChats() override { expects_chats_ = true; }

  protocol::Prepared Prepare(int64_t, int64_t positions) override {
    const Setup& setup = load_.setup;
    OllamaRun run{load_.model.folder, UsesChat(engine_, expects_chats_).value_or(false), positions};
    if (setup.backend == "cpu") run.options = {{"num_gpu", 0}, {"num_thread", setup.threads}};
    loaded_ = LoadInOllama(client_, run);
    protocol::Prepared found{"Ollama " + loaded_.facts.version};
    const bool is_for_gpu = setup.backend != "cpu" && !engine_.is_remote();
    if (setup.backend == "cpu" && loaded_.gpu_share > 0)
      throw Error(Fault::kInternal,
                  "Ollama has the model on a GPU, although it was asked for the CPU; unload it "
                  "with `ollama stop`");
    if (is_for_gpu && loaded_.gpu_share == 0)
      throw Error(Fault::kUnsupported,
                  "Ollama keeps the model on the CPU; see its log for why it has no GPU");
    if (setup.backend != "cpu" && loaded_.gpu_share < 1) found.flags.emplace_back(kPartlyOnCpuFlag);
    return found;
  }

  const ServerFacts* facts() const override { return &loaded_.facts; }

  std::optional<double> LogitError(const Work&, const RightLogits&) override {
    return std::nullopt;
  }

  Run Start(const Work& work, const PromptWriter& prompts) override {
    return StartRequestedRuns(Serve(work), loaded_.facts, work, prompts);
  }

  ServingTarget Serve(const Work&) override { return {client_, *loaded_.api, nullptr}; }

 private:
  const EngineDeclaration& engine_;
  HttpClient client_ = ClientOfOllama(engine_);
  protocol::Load load_;
  bool expects_chats_ = false;
  LoadedOllama loaded_;
};

void ReadOllama(const Value& entry, EngineDeclaration& engine) {
  const Section keys =
      ReadSharedKeys(entry, {"url", "device_name", "devices", "max_requests", "api"}, engine);
  keys.Require("url", "\"http://127.0.0.1:11434\"");
  const std::optional<Value> name = keys.Find("device_name");
  engine.device_name = name ? name->Text() : "The machine at " + engine.url;
  engine.gpus = "all";  // It chooses among them.
  engine.traits = {.is_hosted = true,
                   .is_server = true,
                   .takes_random_weights = false,
                   .takes_draft = false,
                   .takes_kv_type = false,
                   .hides_kv_type = true,
                   .places_itself = true,
                   .reserves_gpu = true,
                   .decodes_batches = false,
                   .process_name = "ollama"};
}

EnginesOwnModel LookUpOllamasModel(const EngineDeclaration& engine, const std::string& name,
                                   const std::stop_token& stop) {
  HttpClient client = ClientOfOllama(engine);
  return LookUpInOllama(client, name, stop);
}

}  // namespace

const EngineKind kOllamaKind = {"ollama", ReadOllama, NewHosted<OllamaServer>, LookUpOllamasModel};

}  // namespace ridgeline
