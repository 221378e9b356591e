// Any server with /v1/completions. It is timed from outside, so HTTP counts.

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <regex>

#include "common/rpc/engine_offers.h"
#include "common/system/random_id.h"
#include "common/system/status.h"
#include "engines/kinds/kinds.h"
#include "engines/support/completions.h"
#include "engines/support/group_meter.h"
#include "engines/support/hosted_engine.h"
#include "engines/support/llama_placement.h"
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
         engine_.is_remote() ? std::vector<std::string>{kRemoteBackend} : engine_.devices)
      backends.push_back({.name = name, .devices = {device}});
    return backends;
  }

  void Load(const protocol::Load& request) override { load_ = request; }

  void Admit(const Work& work) const override {
    const auto refuse = [](const auto&... parts) { throw Error(Fault::kUnsupported, parts...); };
    RequireServersPhase(work);
    if (work.cached_tokens > 0) refuse("this API cannot hold a server to a count of cached tokens");
    if (work.phase == Phase::kDecode && work.batch_size > 1)
      refuse("this API does not tell a batch's steps from its prefills; use generate");
    if (const int64_t most = engine_.own.value("max_requests", 1);
        engine_.is_remote() && work.batch_size > most)
      refuse("the batch is over the engine's max_requests (", most, ")");
  }

  protocol::Prepared Prepare(int64_t sequences, int64_t positions) override {
    if (engine_.is_remote()) {
      client_ = std::make_unique<HttpClient>(engine_.url, engine_.ApiKey());
    } else if (sequences > room_.first || positions > room_.second) {
      EndEngineProcesses();
      StartServer(sequences, positions);
      room_ = {sequences, positions};
    }
    const HttpReply models = client_->Get("/models");
    CheckReply(models, server_.get());
    const json model =
        ReadingReplies([&] { return ServedModel(json::parse(models.body).at("data")); });
    served_as_ = model["id"];
    facts_ = AskServer(*client_, model, load_);
    if (engine_.is_remote()) facts_.ConfirmModel(load_);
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
    if (logit_error_) return logit_error_;
    return logit_error_ = TopTokensError(reference, [&](std::span<const Token> prompt) {
             json request = CompletionRequest(prompt, 1, /*streams=*/false, Keys());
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
    return [this, work, &prompts] {
      return ReadingReplies([&] {
        return work.phase == Phase::kDecode ? TimeSteps(work, prompts)
                                            : TimeRequests(work, prompts);
      });
    };
  }

  ServingTarget Serve(const Work&) override {
    return {*client_, "/completions", Keys(), server_.get()};
  }

 private:
  json Keys() const {
    json keys = facts_.Keys();
    keys["model"] = served_as_;
    return keys;
  }

  std::vector<HttpReply> SendBatch(const Work& work, const PromptWriter& prompts, bool streams) {
    std::vector<json> requests(work.batch_size);
    for (json& request : requests)
      request = CompletionRequest(prompts.Uncached(work.sequence_length), TokensToAskFor(work),
                                  streams, Keys());
    std::vector<HttpReply> replies = client_->Post("/completions", requests, TokensToAskFor(work));
    for (const HttpReply& reply : replies) CheckReply(reply, server_.get());
    return replies;
  }

  protocol::Ran TimeRequests(const Work& work, const PromptWriter& prompts) {
    const std::vector<HttpReply> replies = SendBatch(work, prompts, /*streams=*/false);
    Drafts drafts;
    for (const HttpReply& reply : replies) {
      const json answer = json::parse(reply.body);
      ConfirmUsage(answer.at("usage"), work.sequence_length, TokensToAskFor(work));
      drafts.Add(answer);
    }
    const auto [first, last] = std::ranges::minmax_element(replies, {}, &HttpReply::seconds);
    // Sequences that take their steps together end together.
    const bool was_queued =
        !facts_.slots && TraitsOf(work.phase).makes_tokens && first->seconds < 0.6 * last->seconds;
    return {.seconds = last->seconds,
            .drafted_tokens = drafts.proposed,
            .accepted_tokens = drafts.accepted,
            .was_queued = was_queued};
  }

  protocol::Ran TimeSteps(const Work& work, const PromptWriter& prompts) {
    constexpr int kTries = 3;  // This process may itself have been late to read.
    for (int tries = 0; tries < kTries; ++tries) {
      const TimedStream stream = ReadStream(SendBatch(work, prompts, /*streams=*/true).front(),
                                            work.sequence_length, TokensToAskFor(work));
      // Only llama-server says whether that is speculation.
      if (!facts_.is_llama_server && std::ssize(stream.chunk_seconds) < 0.9 * TokensToAskFor(work))
        throw Error(Fault::kUnsupported,
                    "the server sends several tokens in a chunk, so its steps cannot be timed; use "
                    "generate");
      if (!stream.first_token_seconds) continue;
      return {.seconds = stream.chunk_seconds.back() - *stream.first_token_seconds,
              .drafted_tokens = stream.drafts.proposed,
              .accepted_tokens = stream.drafts.accepted};
    }
    throw Error(Fault::kUnsupported,
                "the stream comes in bursts, so its steps cannot be timed; use generate, or switch "
                "off buffering in any proxy on the way");
  }

  json ServedModel(const json& models) const {
    std::string name = engine_.own.value("served_as", "");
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
    const Architecture& shape = load_.model.shape;
    const int64_t context =
        shape.layers > 0 ? std::min(positions + 2, shape.context) : positions + 2;
    const std::map<std::string, std::string> values = {{"{model}", model},
                                                       {"{port}", Concat(port)},
                                                       {"{api_key}", key},
                                                       {"{threads}", Concat(load_.setup.threads)},
                                                       {"{context}", Concat(context)},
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
    server_->AwaitReady(*client_, "/models", engine_.start_seconds);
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
  std::string served_as_;
  ServerFacts facts_;
  std::optional<double> logit_error_;
};

std::vector<std::string> ReadServerCommand(const Value& command) {
  static const std::regex placeholder(R"(\{[a-z_]{1,20}\})");
  const std::vector<std::string_view> known = {"{model}",   "{port}",    "{api_key}",
                                               "{threads}", "{context}", "{slots}"};
  const std::vector<std::string> words = ReadWords(command);
  for (const std::string& word : words) {
    for (std::sregex_iterator found(word.begin(), word.end(), placeholder), end; found != end;
         ++found) {
      if (std::ranges::count(known, found->str()) == 0)
        command.Refuse(
            found->str(),
            " is unknown; use {model}, {port}, {api_key}, {threads}, {context} or {slots}");
    }
  }
  for (const char* needed : {"{model}", "{port}"}) {
    if (!EngineDeclaration{.command = words}.Mentions(needed))
      command.Refuse("it lacks \"", needed, "\"; add that where the server takes it");
  }
  return words;
}

void ReadRemote(const Section& entry, EngineDeclaration& engine) {
  const Value url = entry.Require("url", "");
  engine.url = absl::StripSuffix(url.Text(), "/");
  if (!engine.url.starts_with("http://") && !engine.url.starts_with("https://"))
    url.Refuse("it must start with http:// or https://, as in http://127.0.0.1:8080/v1");
  if (engine.url.find_first_of("@?#") != std::string::npos)
    url.Refuse(
        "results store it, so it may hold no password or query; give a key as OPENAI_API_KEY under "
        "env");
  engine.device_name = entry.Require("device_name", "Arc B580").Text();
  engine.model = entry.Require("model", "gpt2-small").Text();
  if (const auto most = entry.Find("max_requests"))
    engine.Set<int64_t>("max_requests", most->Integer(1, 65'536), 1);
}

void ReadOpenAi(const Value& entry, EngineDeclaration& engine) {
  using Names = std::vector<std::string_view>;
  const bool has_url = std::ranges::count(entry.node().children, "url", &YamlNode::key) > 0;
  const Section keys = ReadSharedKeys(
      entry,
      has_url ? Names{"url", "device_name", "model", "served_as", "max_requests", "precision"}
              : Names{"devices", "start_seconds", "command", "gpus", "precision", "format",
                      "served_as"},
      engine);
  if (const auto name = keys.Find("served_as")) engine.Set("served_as", name->Text());
  if (const auto format = keys.Find("format"))
    engine.Set<std::string>("format", format->Choice(Names{"checkpoint", "gguf"}), "checkpoint");
  if (has_url) {
    ReadRemote(keys, engine);
  } else {
    engine.command =
        ReadServerCommand(keys.Require("command", R"([vllm, serve, "{model}", --port, "{port}"])"));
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
