#pragma once

#include <memory>

#include "engines/support/server_api.h"
#include "engines/support/server_facts.h"

namespace ridgeline {

// The client's paths start at /v1, as for other servers.
struct OllamaRun {
  std::string model;
  bool chats = false;
  int64_t positions = 0;
  nlohmann::json options = nlohmann::json::object();  // Further ones.
};

struct LoadedOllama {
  std::unique_ptr<ServerApi> api;  // It never cuts a prompt or shifts a context.
  ServerFacts facts;
  double gpu_share = 0;  // Of the bytes that it holds for the model.
};

// Has Ollama load the model, with room for that many positions if the model has them. Throws Error.
LoadedOllama LoadInOllama(HttpClient& client, OllamaRun run);

}  // namespace ridgeline
