#include "engines/support/ollama_api.h"

#include <absl/strings/str_split.h>

#include "engines/support/ollama_models.h"
#include "engines/support/server_process.h"
#include "engines/support/stream_chunks.h"

namespace ridgeline {
namespace {

using nlohmann::json;

class OllamaApi : public ServerApi {
 public:
  explicit OllamaApi(OllamaRun run)
      : ServerApi({run.chats ? "/../api/chat" : "/../api/generate", run.chats}),
        run_(std::move(run)) {
    constexpr int64_t kCells = 256;
    run_.options.update({{"temperature", 0},
                         {"repeat_penalty", 1},
                         {"num_ctx", (run_.positions / kCells + 1) * kCells}});
  }

  json Request(const Prompt& prompt, const Asking& asking) const override {
    // It soon unloads the model, which has a context that nobody else asked for.
    json request = {{"model", run_.model}, {"stream", asking.streams}, {"truncate", false},
                    {"shift", false},      {"keep_alive", "30s"},      {"options", run_.options}};
    request["options"]["num_predict"] = asking.new_tokens;
    request.update(run_.chats ? json{{"messages", prompt.MessagesJson()}}
                              : json{{"prompt", prompt.JoinedText()}, {"raw", true}});
    return request;
  }

  Answer Read(const HttpReply& reply, const Asking& asking) override {
    static constexpr std::string_view kTextKeys[] = {
        "\"response\":", "\"content\":", "\"thinking\":"};
    StreamChunks chunks(reply, asking.keeps_text);
    std::string_view last_line;
    for (const std::string_view line : absl::StrSplit(reply.body, '\n', absl::SkipWhitespace()))
      chunks.Add(last_line = line, kTextKeys, AfterKey(line, "\"done\":").starts_with("true"));
    const json last = json::parse(last_line);
    Answer answer{.seconds = reply.seconds};
    if (last.at("done") == true) {
      answer.prompt_tokens = last.at("prompt_eval_count");
      answer.new_tokens = last.value("eval_count", 0);
      answer.prompt_seconds = last.at("prompt_eval_duration").get<double>() / 1e9;
      answer.steps_seconds = last.value("eval_duration", 0.0) / 1e9;
    } else {
      StopRepeating(reply, asking);
      answer.new_tokens = std::min(chunks.count(), asking.new_tokens);
    }
    if (asking.streams) chunks.Conclude(answer.steps_seconds, answer);
    return answer;
  }

 private:
  // It ends an answer that repeats one token some 30 times, with no word and no counts.
  void StopRepeating(const HttpReply& reply, const Asking& asking) {
    constexpr size_t kFewestRepeats = 28;
    std::vector<std::string_view> lines = absl::StrSplit(reply.body, '\n', absl::SkipWhitespace());
    if (asking.streams && lines.size() < kFewestRepeats)
      throw Error(Fault::kInternal, "the stream ended without its text or its usage");
    run_.options["temperature"] = 1;
  }

  OllamaRun run_;
};

}  // namespace

LoadedOllama LoadInOllama(HttpClient& client, OllamaRun run) {
  const std::string name = run.model = ListedInOllama(client, run.model, {}).at("name");
  LoadedOllama loaded{std::make_unique<OllamaApi>(std::move(run)), {.hides_slots = true}};
  ServingTarget{client, *loaded.api, nullptr}.Ask(Prompt::OfText("A"));
  loaded.facts.version = VersionAt(JsonIn(client.Get("/../api/version")), "/version");
  for (const json& running : At(JsonIn(client.Get("/../api/ps")), "/models")) {
    if (At(running, "/name") != name) continue;
    loaded.facts.context = CountAt(running, "/context_length");
    loaded.gpu_share =
        1.0 * CountAt(running, "/size_vram").value_or(0) / CountAt(running, "/size").value_or(1);
  }
  if (loaded.facts.context) return loaded;
  throw Error(Fault::kUnsupported,
              "Ollama does not say how long the model's context is, and so might cut a prompt "
              "unseen; upgrade it");
}

}  // namespace ridgeline
