// Any server with OpenAI's API for completions or for chats. It is timed from outside, so HTTP
// counts.

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <absl/strings/str_join.h>
#include <algorithm>
#include <regex>

#include "common/rpc/engine_offers.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "engines/kinds/kinds.h"
#include "engines/support/group_meter.h"
#include "engines/support/hosted_engine.h"
#include "engines/support/llama_placement.h"
#include "engines/support/ollama_api.h"
#include "engines/support/openai_api.h"
#include "engines/support/requested_runs.h"
#include "engines/support/server_process.h"
#include "engines/support/top_tokens.h"
#include "measure/keys.h"
#include "model/formats/gguf_names.h"

namespace ridgeline {
namespace {

using nlohmann::json;

class OpenAiServer : public HostedEngine {
 public:
  explicit OpenAiServer(const Hosting& hosting)
      : engine_(hosting.engine), hear_server_(hosting.hear_server) {}

  std::vector<Backend> Describe() override {
    EngineDevice device;
    for (const std::string_view name : kPrecisionNames) {
      if (engine_.precision.empty() || engine_.precision == name)
        device.precisions.push_back(ParsePrecision(name));
    }
    std::vector<Backend> backends;
    for (const std::string& name :
         engine_.is_running() ? std::vector<std::string>{kRemoteBackend} : engine_.devices)
      backends.push_back({.name = name, .devices = {device}});
    return backends;
  }

  void Load(const protocol::Load& request) override { load_ = request; }

  void Admit(const Work& work) const override {
    AdmitRequested(work);
    AdmitBatch(engine_, work.batch_size, /*usual_most=*/1);
  }

  void ExpectChats() override { expects_chats_ = true; }

  protocol::Prepared Prepare(int64_t sequences, int64_t positions) override {
    if (engine_.is_running()) {
      client_ = std::make_unique<HttpClient>(engine_.url, engine_.ApiKey());
    } else if (sequences > room_.first || positions > room_.second) {
      EndEngineProcesses();
      StartServer(sequences, positions);
      room_ = {sequences, positions};
    }
    const HttpReply models = client_->Get("/models");
    CheckReply(models, server_.get());
    const json listed = ReadingReplies([&] { return json::parse(models.body).at("data"); });
    dialect_ = &DialectOf(*client_, listed);
    const json model = ReadingReplies([&] { return ServedModel(listed); });
    if (dialect_ == &kOllamaDialect) {
      LoadedOllama loaded = LoadInOllama(
          *client_, {model["id"], UsesChat(engine_, expects_chats_).value_or(false), positions});
      api_ = std::move(loaded.api);
      facts_ = loaded.facts;
      return {facts_.version};
    }
    facts_ = AskServer(*client_, *dialect_, model, load_);
    if (engine_.is_running()) facts_.ConfirmModel(load_);
    ChooseApi(model["id"]);
    if (!facts_.context)
      facts_ = AskServer(*client_, *dialect_, model, load_);  // It may have loaded only now.
    protocol::Prepared found{facts_.version};
    if (server_ && facts_.is_llama_server && load_.setup.backend != "cpu") {
      const auto placed = Capture([&]() -> absl::StatusOr<std::optional<Ledger>> {
                            return PlacedLedger(server_->Output(), {load_.model.folder});
                          }).value_or(std::nullopt);
      if (!placed || !placed->places.empty()) found.flags.emplace_back(kPartlyOnCpuFlag);
    }
    return found;
  }

  const ServerFacts* facts() const override { return &facts_; }

  std::optional<double> LogitError(const Work&, const RightLogits& reference) override {
    if (logit_error_ || !dialect_->gives_odds || !for_ids_) return logit_error_;
    return logit_error_ = TopTokensError(reference, [&](std::span<const Token> prompt) {
             json request = for_ids_->Request({{prompt.begin(), prompt.end()}}, {});
             request.update({{"logprobs", 5}, {"return_tokens_as_token_ids", true}});
             const HttpReply reply = client_->Post("/completions", {&request, 1}, 1).front();
             if (reply.status == 400 || reply.status == 422 || reply.status == 501)
               return std::vector<TopToken>();
             CheckReply(reply, server_.get());
             return ReadingReplies([&] {
               const json given =
                   json::parse(reply.body).at("choices").at(0).value("logprobs", json());
               for (const auto& place :
                    {"/content/0/top_logprobs"_json_pointer, "/top_logprobs/0"_json_pointer}) {
                 if (given.is_object() && given.contains(place)) return ReadTopTokens(given[place]);
               }
               return std::vector<TopToken>();
             });
           });
  }

  Run Start(const Work& work, const PromptWriter& prompts) override {
    return StartRequestedRuns(Serve(work), facts_, work, prompts);
  }

  ServingTarget Serve(const Work&) override { return {*client_, *api_, server_.get()}; }

 private:
  // The first that works, of those that the declaration and the prompts allow.
  void ChooseApi(const std::string& model) {
    json keys = facts_.Keys();
    keys["model"] = model;
    const std::optional<bool> chats = UsesChat(engine_, expects_chats_);
    const auto works = [&](ServerApi& api, const Prompt& prompt) {
      const json request = api.Request(prompt, {});
      const HttpReply reply = client_->Post(api.ways.path, {&request, 1}, 1).front();
      if (reply.status == 0) CheckReply(reply, server_.get());
      const json counted = At(JsonIn(reply), "/usage/prompt_tokens");
      return prompt.tokens.empty() ? counted.is_number() : counted == prompt.tokens.size();
    };
    for_ids_ = NewOpenAiApi(*dialect_, {.takes_ids = true, .keys = keys});
    const bool is_known = !dialect_->name.empty();
    if (!dialect_->may_take_ids ||
        (!is_known && (chats == true || !works(*for_ids_, {{65, 66, 67}}))))
      for_ids_.reset();
    api_ = NewOpenAiApi(*dialect_, {chats.value_or(false), for_ids_ != nullptr, keys});
    if (!for_ids_ && !works(*api_, Prompt::OfText("A")) && !chats)
      api_ = NewOpenAiApi(*dialect_, {.chats = true, .keys = keys});
  }

  // A server that lists others too would load whichever is named.
  json ServedModel(const json& models) const {
    std::string name = engine_.own.value("served_as", "");
    const std::string own = engine_.is_running() ? engine_.model : load_.model.folder;
    for (const json& listed : models) {
      if (name.empty() && (listed.at("id") == own || listed["id"] == own + ":latest"))
        name = listed["id"];
    }
    if (name.empty() && dialect_ == &kOllamaDialect) name = own;
    if (name.empty() && models.size() != 1)
      throw Error(Fault::kInvalid, "the server lists ", models.size(),
                  " models; name this one with served_as in the engines file");
    if (name.empty()) name = models.at(0).at("id");
    json model = json::object();
    for (const json& listed : models) {
      if (models.size() == 1 || listed.at("id") == name) model = listed;
    }
    model["id"] = name;
    return model;
  }

  void StartServer(int64_t sequences, int64_t positions) {
    const std::string& model = load_.model.folder;
    const int port = FreePort();
    const std::string key = engine_.ApiKey().empty() ? RandomId() : engine_.ApiKey();
    constexpr int64_t kSparePositions = 8;  // SGLang keeps the most.
    constexpr int64_t kCells = 256;
    const Architecture& shape = load_.model.shape;
    const int64_t context =
        std::min(positions + kSparePositions, shape.layers > 0 ? shape.context : INT64_MAX);
    const std::map<std::string, std::string> values = {
        {"{model}", model},
        {"{port}", Concat(port)},
        {"{api_key}", key},
        {"{threads}", Concat(load_.setup.threads)},
        {"{context}", Concat(context)},
        {"{total_context}", Concat(sequences * ((context + kCells - 1) / kCells * kCells))},
        {"{slots}", Concat(sequences)}};
    const bool is_plain = std::ranges::all_of(
        model, [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-+", c); });
    std::vector<std::string> command;
    for (const std::string& word : engine_.command) {
      // The word may be a script for a shell.
      if (!is_plain && word != "{model}" && absl::StrContains(word, "{model}"))
        throw Error(Fault::kInvalid,
                    "the model's path has marks that a shell would act on; rename it, or give "
                    "\"{model}\" as a word of its own");
      command.push_back(absl::StrReplaceAll(word, values));
    }
    std::map<std::string, std::string> variables = {{"VLLM_API_KEY", key}, {"LLAMA_API_KEY", key}};
    if (load_.setup.backend != "cpu") variables["LLAMA_LOG_VERBOSITY"] = "4";  // For its buffers.
    server_ = std::make_unique<LoggedProcess>(command, variables, hear_server_);
    client_ = std::make_unique<HttpClient>(Concat("http://127.0.0.1:", port, "/v1"), key);
    server_->AwaitReady(*client_, engine_.start_seconds);
    if (load_.setup.backend != "cpu" && !GroupUsesGpu())
      server_->Fail(Fault::kInternal, "the server has no GPU open, and so runs on the CPU");
    if (load_.setup.backend == "cpu" && GroupUsesGpu())
      server_->Fail(
          Fault::kInternal,
          "the server has a GPU open, and may run there; hide the GPUs with variables under env");
  }

  const EngineDeclaration& engine_;
  LoggedProcess::Listener hear_server_;
  protocol::Load load_;
  std::pair<int64_t, int64_t> room_;  // The sequences and positions that it was started for.
  std::unique_ptr<LoggedProcess> server_;
  std::unique_ptr<HttpClient> client_;
  bool expects_chats_ = false;
  const ServerDialect* dialect_ = nullptr;
  std::unique_ptr<ServerApi> api_;
  std::unique_ptr<ServerApi> for_ids_;  // Null if it takes none.
  ServerFacts facts_;
  std::optional<double> logit_error_;
};

std::vector<std::string> ReadServerCommand(const Value& command,
                                           const std::vector<EngineSetting>& settings) {
  static const std::regex placeholder(R"(\{([a-z_]{1,20})\})");
  const std::vector<std::string> words = ReadWords(command);
  for (const std::string& word : words) {
    for (std::sregex_iterator found(word.begin(), word.end(), placeholder), end; found != end;
         ++found) {
      if (std::ranges::count(kServerPlaceholders, found->str(1)) == 0 &&
          std::ranges::count(settings, found->str(1), &EngineSetting::name) == 0)
        command.Refuse(found->str(), " is unknown; use {",
                       absl::StrJoin(kServerPlaceholders, "}, {"),
                       "}, or one that is listed under settings");
    }
  }
  for (const char* needed : {"{model}", "{port}"}) {
    if (!EngineDeclaration{.command = words}.Mentions(needed))
      command.Refuse("it lacks \"", needed, "\"; add that where the server takes it");
  }
  return words;
}

void ReadRemote(const Section& entry, EngineDeclaration& engine) {
  engine.device_name = entry.Require("device_name", "Arc B580").Text();
  engine.model = entry.Require("model", "gpt2-small").Text();
}

void ReadOpenAi(const Value& entry, EngineDeclaration& engine) {
  using Names = std::vector<std::string_view>;
  const bool has_url = std::ranges::count(entry.node().children, "url", &YamlNode::key) > 0;
  const Section keys = ReadSharedKeys(
      entry,
      has_url
          ? Names{"url", "device_name", "model", "served_as", "max_requests", "precision", "api"}
          : Names{"devices", "start_seconds", "command", "gpus", "precision", "format", "served_as",
                  "api", "settings"},
      engine);
  if (const auto name = keys.Find("served_as")) engine.Set("served_as", name->Text());
  if (const auto format = keys.Find("format"))
    engine.Set<std::string>("format", format->Choice(Names{"checkpoint", "gguf"}), "checkpoint");
  if (has_url) {
    ReadRemote(keys, engine);
  } else {
    engine.command = ReadServerCommand(
        keys.Require("command", R"([vllm, serve, "{model}", --port, "{port}"])"), engine.settings);
    keys.Require("devices", "[cuda]");  // It cannot be asked.
  }
  const bool takes_gguf = engine.own.contains("format");
  engine.traits = {.is_hosted = true,
                   .is_server = true,
                   .takes_gguf = takes_gguf,
                   .takes_random_weights = takes_gguf,
                   .takes_draft = false,
                   .takes_kv_type = false,
                   .takes_threads = engine.Mentions("{threads}"),
                   .hides_kv_type = true,
                   .chooses_precision = engine.precision.empty(),
                   .places_itself = true,
                   .reserves_gpu = true,
                   .decodes_batches = false};
}

}  // namespace

const EngineKind kOpenAiKind = {"openai", ReadOpenAi, NewHosted<OpenAiServer>};

}  // namespace ridgeline
