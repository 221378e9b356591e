#include "engines/support/server_dialects.h"

#include <absl/strings/match.h>

#include "engines/support/server_facts.h"

namespace ridgeline {
namespace {

using nlohmann::json;

json IgnoreEnd(int64_t) { return {{"ignore_eos", true}}; }

void AskLlama(HttpClient& client, const std::string&, ServerFacts& facts) {
  const json properties = JsonIn(client.Get("/../props"));
  facts.version = VersionAt(properties, "/build_info");
  facts.slots = CountAt(properties, "/total_slots");
  facts.context = CountAt(properties, "/default_generation_settings/n_ctx");
  facts.speculates = At(JsonIn(client.Get("/../slots")), "/0/speculative") == true;
}

void AskVersion(HttpClient& client, const std::string&, ServerFacts& facts) {
  facts.version = VersionAt(JsonIn(client.Get("/../version")), "/version");
}

void AskSglang(HttpClient& client, const std::string&, ServerFacts& facts) {
  const json settings = JsonIn(client.Get("/../server_info"));
  facts.version = VersionAt(settings, "/version");
  facts.slots = CountAt(settings, "/max_running_requests");
  facts.speculates = At(settings, "/speculative_algorithm").is_string();
}

void AskLmStudio(HttpClient& client, const std::string& name, ServerFacts& facts) {
  for (const json& model : At(JsonIn(client.Get("/../api/v1/models")), "/models")) {
    for (const json& loaded : At(model, "/loaded_instances")) {
      if (At(loaded, "/id") != name && At(model, "/key") != name) continue;
      facts.context = CountAt(loaded, "/config/context_length");
      facts.slots = CountAt(loaded, "/config/parallel");
    }
  }
}

// clang-format off
const ServerDialect kSglangDialect = {
    .name = "SGLang", .owner = "sglang", .force_length = IgnoreEnd, .gives_odds = true,
    .has_tokenizer = true, .spare_positions = 6, .ask = AskSglang};
const ServerDialect kTensorRtDialect = {
    .name = "TensorRT-LLM", .owner = "tensorrt_llm", .force_length = IgnoreEnd, .ask = AskVersion};
const ServerDialect kVllmDialect = {
    .name = "vLLM", .owner = "vllm", .page = "/../version", .word = "\"version\"",
    .force_length = IgnoreEnd, .gives_odds = true, .has_tokenizer = true, .ask = AskVersion};
const ServerDialect kTransformersDialect = {
    .name = "transformers serve", .page = "/../openapi.json", .word = "\"/load_model\"",
    .force_length = [](int64_t tokens) {
      const json config = {{"min_new_tokens", tokens}, {"max_new_tokens", tokens}};
      return json{{"generation_config", config.dump()}};
    },
    .may_take_ids = false};
const ServerDialect kLmStudioDialect = {
    .name = "LM Studio", .page = "/../api/v1/models", .word = "\"loaded_instances\"",
    .may_take_ids = false, .ask = AskLmStudio};
const ServerDialect kPlainDialect;

}  // namespace

const ServerDialect kLlamaDialect = {
    .name = "llama-server", .owner = "llamacpp", .force_length = IgnoreEnd,
    .cache_switch = "cache_prompt", .gives_odds = true, .has_tokenizer = true, .ask = AskLlama};
// Its /v1 cuts prompts and shifts contexts unseen, so it is asked through its own API.
const ServerDialect kOllamaDialect = {.name = "Ollama", .page = "/../", .word = "Ollama is running"};
// clang-format on

const ServerDialect& DialectOf(HttpClient& client, const json& models) {
  const std::array known = {&kLlamaDialect,  &kSglangDialect,   &kTensorRtDialect,
                            &kOllamaDialect, &kLmStudioDialect, &kTransformersDialect,
                            &kVllmDialect};
  const json owner = At(models, "/0/owned_by");
  for (const ServerDialect* dialect : known) {
    if (!dialect->owner.empty() && owner == dialect->owner) return *dialect;
  }
  for (const ServerDialect* dialect : known) {
    const HttpReply page = dialect->page != nullptr ? client.Get(dialect->page) : HttpReply();
    if (page.status == 200 && absl::StrContains(page.body, dialect->word)) return *dialect;
  }
  return kPlainDialect;
}

}  // namespace ridgeline
