#pragma once

#include <memory>

#include "engines/support/server_api.h"
#include "engines/support/server_dialects.h"

namespace ridgeline {

struct OpenAiChoices {
  bool chats = false;
  bool takes_ids = false;
  nlohmann::json keys = nlohmann::json::object();  // To add to each request, such as its model.
};

// /v1/completions or /v1/chat/completions, with greedy choices. `dialect` must outlive it.
std::unique_ptr<ServerApi> NewOpenAiApi(const ServerDialect& dialect, OpenAiChoices choices);

// Of a whole answer of llama-server's, or a stream's last event.
Drafts DraftsIn(const nlohmann::json& answer);

}  // namespace ridgeline
