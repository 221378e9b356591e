#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <vector>

#include "common/text/prompts_file.h"
#include "engines/support/http_client.h"
#include "model/text/tokenizer.h"

namespace ridgeline {

// Token ids, or else text. An API for completions joins the messages' texts.
struct Prompt {
  std::vector<Token> tokens;
  std::vector<ChatMessage> messages;

  static Prompt OfText(std::string text) { return {.messages = {{"user", std::move(text)}}}; }
  std::string JoinedText() const;
  nlohmann::json MessagesJson() const;
};

struct Asking {
  int64_t new_tokens = 1;
  bool streams = false;
  bool may_reuse = false;   // The server may take a part of the prompt from its cache.
  bool keeps_text = false;  // Of a stream, which costs time.
};

// What llama-server says that it proposed ahead, and how many of those tokens it kept.
struct Drafts {
  int64_t proposed = 0;
  int64_t accepted = 0;
};

// One request's outcome. The counts are the server's, and times count from the request's.
struct Answer {
  int64_t prompt_tokens = 0;  // 0 if the server broke off a repetition, and gave no counts.
  int64_t new_tokens = 0;
  std::optional<int64_t> cached_tokens;
  std::string text;
  Drafts drafts;
  double seconds = 0;

  // Of a stream: the chunks that stand for tokens, of which there is at least one.
  std::vector<double> chunk_seconds;
  // Nothing if that came in a burst, as from a buffering proxy, and the server's clock does not
  // tell.
  std::optional<double> first_token_seconds;
  bool is_burst = false;

  // By the server's own clock, if that is to be used. The second starts after the first token.
  std::optional<double> prompt_seconds;
  double steps_seconds = 0;
};

// One way to ask a server for tokens. Calls throw Error, or nlohmann's exceptions.
class ServerApi {
 public:
  struct Ways {
    std::string path;  // From /v1.
    bool chats = false;
    bool takes_ids = false;
    bool forces_length = false;
  };

  explicit ServerApi(Ways ways) : ways(std::move(ways)) {}
  virtual ~ServerApi() = default;

  virtual nlohmann::json Request(const Prompt& prompt, const Asking& asking) const = 0;
  // The reply's status is 200.
  virtual Answer Read(const HttpReply& reply, const Asking& asking) = 0;

  const Ways ways;
};

class LoggedProcess;

// Where requests go. It holds until the engine is next prepared.
struct ServingTarget {
  HttpClient& client;
  ServerApi& api;
  LoggedProcess* server;  // Null if it is not ours.

  // All at once. These throw Error.
  std::vector<Answer> AskAll(std::span<const Prompt> prompts, const Asking& asking) const;
  Answer Ask(const Prompt& prompt, const Asking& asking = {}) const {
    return AskAll({&prompt, 1}, asking).front();
  }
};

}  // namespace ridgeline
