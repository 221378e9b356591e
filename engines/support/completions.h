#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <vector>

#include "engines/support/http_client.h"
#include "model/text/tokenizer.h"

// The requests and answers of /v1/completions. The readers throw Error, or nlohmann's exceptions.
namespace ridgeline {

// A greedy completion of exactly so many tokens. `more` is a server's own keys.
nlohmann::json CompletionRequest(std::span<const Token> prompt, int64_t new_tokens, bool streams,
                                 const nlohmann::json& more);

void ConfirmUsage(const nlohmann::json& usage, int64_t prompt_tokens, int64_t new_tokens);

// What llama-server says that it proposed ahead, and how many of those tokens it kept.
struct Drafts {
  // Of a whole answer, or a stream's last event.
  void Add(const nlohmann::json& answer);

  int64_t proposed = 0;
  int64_t accepted = 0;
};

// When a stream's tokens came. Times count from the request's.
struct TimedStream {
  std::vector<double> chunk_seconds;  // Of the chunks that stand for tokens. Never empty.
  // When its first token was made. Nothing if that came in a burst, as from a buffering proxy.
  std::optional<double> first_token_seconds;
  bool is_burst = false;  // The first token's time may then still be known, by the server's clock.
  Drafts drafts;
};

// Confirms its usage too.
TimedStream ReadStream(const HttpReply& reply, int64_t prompt_tokens, int64_t new_tokens);

}  // namespace ridgeline
