#include "engines/support/openai_api.h"

#include <absl/strings/str_split.h>

#include "engines/support/stream_chunks.h"
#include "model/error.h"

namespace ridgeline {
namespace {

using nlohmann::json;

class OpenAiApi : public ServerApi {
 public:
  OpenAiApi(const ServerDialect& dialect, OpenAiChoices choices)
      : ServerApi({choices.chats ? "/chat/completions" : "/completions", choices.chats,
                   choices.takes_ids && !choices.chats, dialect.force_length != nullptr}),
        dialect_(dialect),
        keys_(std::move(choices.keys)) {}

  json Request(const Prompt& prompt, const Asking& asking) const override {
    json request = {{"max_tokens", asking.new_tokens}, {"temperature", 0}};
    if (ways.chats) {
      request["messages"] = prompt.MessagesJson();
    } else {
      request["prompt"] = prompt.messages.empty() ? json(prompt.tokens) : json(prompt.JoinedText());
    }
    if (asking.streams)
      request.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
    if (ways.forces_length) request.update(dialect_.force_length(asking.new_tokens));
    if (!asking.may_reuse && dialect_.cache_switch != nullptr)
      request[dialect_.cache_switch] = false;
    request.update(keys_);
    return request;
  }

  Answer Read(const HttpReply& reply, const Asking& asking) override {
    if (!asking.streams) return CountsIn(json::parse(reply.body), reply);
    static constexpr std::string_view kTextKeys[] = {
        "\"text\":", "\"content\":", "\"reasoning\":", "\"reasoning_content\":"};
    const auto keys = std::span<const std::string_view>(kTextKeys).subspan(ways.chats ? 1 : 0,
                                                                           ways.chats ? 3 : 1);
    StreamChunks chunks(reply, asking.keeps_text);
    std::string_view with_usage;
    for (const std::string_view line : absl::StrSplit(reply.body, '\n')) {
      if (!line.starts_with("data:")) continue;
      const std::string_view event = line.substr(5);
      const std::string_view reason = AfterKey(event, "\"finish_reason\":");
      chunks.Add(event, keys, reason.starts_with('"'));
      for (const char* cut_short : {"\"abort", "\"error", "\"cancel", "\"content_filter"}) {
        if (reason.starts_with(cut_short))
          throw Error(Fault::kInternal, "the server ended the stream early, with ", cut_short,
                      "\"");
      }
      if (AfterKey(event, "\"usage\":").starts_with('{')) with_usage = event;
    }
    if (with_usage.empty())
      throw Error(Fault::kInternal, "the stream ended without its text or its usage");
    const json last = json::parse(with_usage);
    Answer answer = CountsIn(last, reply);
    chunks.Conclude(last.value("/timings/predicted_ms"_json_pointer, 0.0) / 1e3, answer);
    return answer;
  }

 private:
  static Answer CountsIn(const json& whole, const HttpReply& reply) {
    const json& usage = whole.at("usage");
    Answer answer{.prompt_tokens = usage.at("prompt_tokens"),
                  .new_tokens = usage.at("completion_tokens"),
                  .drafts = DraftsIn(whole),
                  .seconds = reply.seconds};
    if (answer.prompt_tokens < 1 || answer.new_tokens < 0)
      throw Error(Fault::kInternal,
                  "the server's usage counts no tokens, so nothing confirms the case");
    const json details = usage.value("prompt_tokens_details", json());
    if (details.is_object() && details.value("cached_tokens", json()).is_number())
      answer.cached_tokens = std::clamp<int64_t>(details["cached_tokens"], 0, answer.prompt_tokens);
    return answer;
  }

  const ServerDialect& dialect_;
  json keys_;
};

}  // namespace

std::unique_ptr<ServerApi> NewOpenAiApi(const ServerDialect& dialect, OpenAiChoices choices) {
  return std::make_unique<OpenAiApi>(dialect, std::move(choices));
}

Drafts DraftsIn(const json& answer) {
  if (!answer.contains("timings") || !answer["timings"].is_object()) return {};
  const int64_t proposed = std::max(answer["timings"].value("draft_n", 0), 0);
  return {proposed,
          std::clamp<int64_t>(answer["timings"].value("draft_n_accepted", 0), 0, proposed)};
}

}  // namespace ridgeline
