#pragma once

#include <stop_token>

#include "engines/support/engines_own_model.h"
#include "engines/support/http_client.h"

// What Ollama says of its models. Nothing makes it pull one. The client's paths start at /v1, and
// calls throw Error.
namespace ridgeline {

// Its entry of /api/tags, unless it lacks the model or runs it in its makers' cloud.
nlohmann::json ListedInOllama(HttpClient& client, const std::string& name,
                              const std::stop_token& stop);

EnginesOwnModel LookUpInOllama(HttpClient& client, const std::string& name,
                               const std::stop_token& stop);

}  // namespace ridgeline
