#pragma once

#include <nlohmann/json.hpp>
#include <random>
#include <span>
#include <vector>

#include "engines/http_client.h"
#include "measure/work.h"
#include "model/text/tokenizer.h"

// The requests and answers of /v1/completions. The readers throw Error, or nlohmann's exceptions.
namespace ridgeline {

// A greedy completion of exactly so many tokens. `more` is a server's own keys.
nlohmann::json CompletionRequest(std::span<const Token> prompt, int64_t new_tokens, bool streams,
                                 const nlohmann::json& more);

void ConfirmUsage(const nlohmann::json& usage, int64_t prompt_tokens, int64_t new_tokens);

// Confirms its usage, and gives the time of each chunk that has text.
std::vector<double> ReadStream(const HttpReply& reply, int64_t prompt_tokens, int64_t new_tokens);

// Gives each prompt a start that no other has had, so that no cache of prefixes holds it.
void MakeUnlikeTheLast(std::span<Token> prompt, int64_t vocab);

}  // namespace ridgeline
