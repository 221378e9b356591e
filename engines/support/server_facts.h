#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "engines/support/http_client.h"
#include "engines/support/prompt_writer.h"
#include "engines/support/server_dialects.h"
#include "measure/protocol.h"

namespace ridgeline {

// What a server says of itself beside OpenAI's API, as llama-server and vLLM do.
struct ServerFacts {
  std::string version;
  bool is_llama_server = false;
  bool hides_slots = false;  // It has only so many, and does not say.
  int64_t spare_positions = 0;
  bool speculates = false;
  std::optional<int64_t> slots;
  std::optional<int64_t> context;  // Of one request.
  std::optional<int64_t> parameters;
  std::optional<int64_t> weight_bytes;
  KnownVocabulary vocabulary;
  // From so many rows on, a pass copies weights from the host to a GPU instead of using them there.
  std::optional<int64_t> moves_weights_from;

  // Throws Fault::kUnsupported if the server would queue a part of the batch, or make room in a
  // context by dropping a part of it. Its counts of tokens would show neither.
  void Admit(const Work& work) const;

  // Throws Fault::kUnsupported unless such a request fits its context.
  void AdmitRequest(int64_t prompt_tokens, int64_t new_tokens) const;

  // Throws Error if it holds another model or precision than the request is for.
  void ConfirmModel(const protocol::Load& request) const;

  // To add to each request.
  nlohmann::json Keys() const;
};

// The client's paths start at /v1, and `model` is an entry of its /v1/models.
ServerFacts AskServer(HttpClient& client, const ServerDialect& dialect, const nlohmann::json& model,
                      const protocol::Load& request);

// For answers of which nothing is promised. Each gives null, or nothing, for what is not there.
nlohmann::json JsonIn(const HttpReply& reply);
nlohmann::json At(const nlohmann::json& answer, const char* path);
std::optional<int64_t> CountAt(const nlohmann::json& answer, const char* path);
std::string VersionAt(const nlohmann::json& answer, const char* path);

// The tokens that a server is asked for. A decode's steps come after the first.
int64_t TokensToAskFor(const Work& work);

}  // namespace ridgeline
