#pragma once

#include <nlohmann/json.hpp>

#include "engines/support/http_client.h"

namespace ridgeline {

struct ServerFacts;

// What one server adds to OpenAI's API. Paths start at /v1.
struct ServerDialect {
  std::string_view name;
  // It is known by `owned_by` in /v1/models, or else by a page that holds a word.
  std::string_view owner;
  const char* page = nullptr;
  std::string_view word;

  // The keys that make it go on to so many tokens. Null if nothing does.
  nlohmann::json (*force_length)(int64_t tokens) = nullptr;
  const char* cache_switch = nullptr;  // A key that turns its prefix cache off.
  bool may_take_ids = true;
  bool gives_odds = false;      // Of the likeliest tokens.
  bool has_tokenizer = false;   // At /tokenize.
  int64_t spare_positions = 0;  // That a prompt must leave in the context.
  // Adds what it says of its version and its limits, once it has loaded that model.
  void (*ask)(HttpClient& client, const std::string& model, ServerFacts& facts) = nullptr;
};

extern const ServerDialect kLlamaDialect, kOllamaDialect;

// `models` is the list of /v1/models. A server that is none of those known gets OpenAI's own keys.
const ServerDialect& DialectOf(HttpClient& client, const nlohmann::json& models);

}  // namespace ridgeline
