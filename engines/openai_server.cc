// Any server with /v1/completions. It is timed from outside, so HTTP counts.

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "common/rpc/engine_offers.h"
#include "common/system/paths.h"
#include "common/system/random_id.h"
#include "engines/completions.h"
#include "engines/group_meter.h"
#include "engines/guest.h"
#include "engines/server_process.h"
#include "engines/top_tokens.h"

namespace ridgeline {
namespace {

using nlohmann::json;

class OpenAiServer : public Guest {
 public:
  OpenAiServer(const EngineDeclaration& engine, const std::filesystem::path& scratch)
      : engine_(engine), log_(scratch / "server.log") {}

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
    if (engine_.is_remote() && work.batch_size > engine_.max_requests)
      refuse("the batch is over the engine's max_requests (", engine_.max_requests, ")");
  }

  protocol::Prepared Prepare(int64_t sequences, int64_t positions) override {
    if (engine_.is_remote()) {
      client_ = std::make_unique<HttpClient>(engine_.url, Env("OPENAI_API_KEY").value_or(""));
    } else if (sequences > room_.first || positions > room_.second) {
      EndGuestProcesses();
      StartServer(sequences, positions);
      room_ = {sequences, positions};
    }
    const HttpReply models = client_->Get("/models");
    CheckReply(models, server_.get());
    served_as_ = ReadingReplies([&] { return ServedName(json::parse(models.body).at("data")); });
    return {Version()};
  }

  std::optional<double> LogitError(const Work&, const RightLogits& reference) override {
    if (logit_error_) return logit_error_;
    return logit_error_ = TopTokensError(reference, [&](std::span<const Token> prompt) {
             json request = CompletionRequest(prompt, 1, /*streams=*/false, Keys());
             request.update({{"logprobs", 5}, {"return_tokens_as_token_ids", true}});
             const HttpReply reply = client_->Post("/completions", {&request, 1}).front();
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

  Run Start(const Work& work, std::vector<Token> prompts) override {
    return [this, work, prompts]() mutable {
      std::vector<json> requests;
      const int64_t new_tokens = work.phase == Phase::kDecode
                                     ? work.new_tokens + 1
                                     : std::max<int64_t>(work.new_tokens, 1);
      for (int64_t row = 0; row < work.batch_size; ++row) {
        const std::span<Token> prompt =
            std::span(prompts).subspan(row * work.sequence_length, work.sequence_length);
        MakeUnlikeTheLast(prompt, VocabOf(load_.model.shape));
        requests.push_back(
            CompletionRequest(prompt, new_tokens, work.phase == Phase::kDecode, Keys()));
      }
      return protocol::Ran{ReadingReplies([&] {
        return work.phase == Phase::kDecode ? TimeSteps(work, requests.front())
                                            : TimeRequests(work, requests, new_tokens);
      })};
    };
  }

  ServingTarget Serve(const Work&) override {
    return {*client_, "/completions", Keys(), server_.get()};
  }

 private:
  json Keys() const { return {{"model", served_as_}}; }

  double TimeRequests(const Work& work, std::span<const json> requests, int64_t new_tokens) {
    double seconds = 0;
    for (const HttpReply& reply : client_->Post("/completions", requests)) {
      CheckReply(reply, server_.get());
      ConfirmUsage(json::parse(reply.body).at("usage"), work.sequence_length, new_tokens);
      seconds = std::max(seconds, reply.seconds);
    }
    return seconds;
  }

  double TimeSteps(const Work& work, const json& request) {
    const HttpReply reply = client_->Post("/completions", {&request, 1}).front();
    CheckReply(reply, server_.get());
    const std::vector<double> chunks = ReadStream(reply, work.sequence_length, work.new_tokens + 1);
    // A token with no text of its own has no chunk, but that is rare.
    if (std::ssize(chunks) < std::max(2.0, 0.9 * (work.new_tokens + 1)))
      throw Error(
          Fault::kUnsupported,
          "the server sends several tokens in a chunk, so its steps cannot be timed; use generate");
    return chunks.back() - chunks.front();
  }

  std::string ServedName(const json& models) const {
    if (!engine_.served_as.empty()) return engine_.served_as;
    if (models.size() == 1) return models[0].at("id");
    throw Error(Fault::kInvalid, "the server lists ", models.size(),
                " models; name this one with served_as in the engines file");
  }

  // Both lie beside /v1: vLLM's, and llama.cpp's.
  std::string Version() {
    for (const auto& [path, key] :
         {std::pair("/../version", "version"), std::pair("/../props", "build_info")}) {
      const json reply = json::parse(client_->Get(path).body, nullptr, /*allow_exceptions=*/false);
      if (reply.is_object() && reply.value(key, json()).is_string())
        return reply[key].get<std::string>().substr(0, 100);
    }
    return "";
  }

  void StartServer(int64_t sequences, int64_t positions) {
    const std::string& model = load_.model.folder;
    const int port = FreePort();
    const std::string key = RandomId();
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
    server_ = std::make_unique<LoggedProcess>(
        command, std::map<std::string, std::string>{{"VLLM_API_KEY", key}, {"LLAMA_API_KEY", key}},
        log_);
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
  std::filesystem::path log_;
  protocol::Load load_;
  std::pair<int64_t, int64_t>
      room_;  // The sequences and positions that the server was started for.
  std::unique_ptr<LoggedProcess> server_;
  std::unique_ptr<HttpClient> client_;
  std::string served_as_;
  std::optional<double> logit_error_;
};

}  // namespace

std::unique_ptr<Guest> NewOpenAiServer(const EngineDeclaration& engine,
                                       const std::filesystem::path& scratch) {
  return std::make_unique<OpenAiServer>(engine, scratch);
}

}  // namespace ridgeline
