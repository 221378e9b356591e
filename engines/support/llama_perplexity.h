#pragma once

#include <functional>
#include <optional>

#include "engines/support/http_client.h"

namespace ridgeline {

// Holds the text in any tokenizer's tokens.
inline constexpr int64_t kQualityPositions = 4096;

// As the built-in engine measures it, on at most so many tokens. `complete` sends llama-server one
// request. Nothing if the server does not give the odds of every token.
std::optional<double> LlamaPerplexity(
    HttpClient& client, int64_t most_tokens,
    const std::function<nlohmann::json(nlohmann::json)>& complete);

}  // namespace ridgeline
