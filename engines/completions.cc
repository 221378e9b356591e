#include "engines/completions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "engines/guest.h"

namespace ridgeline {
namespace {

// What follows a key in JSON, or nothing. No text can imitate it, since its quotes are escaped.
// Parsing each of a thousand streams' chunks would delay the timing of the next.
std::string_view AfterKey(std::string_view event, std::string_view quoted_key) {
  const size_t start = event.find(quoted_key);
  return start == std::string_view::npos
             ? ""
             : absl::StripLeadingAsciiWhitespace(event.substr(start + quoted_key.size()));
}

}  // namespace

nlohmann::json CompletionRequest(std::span<const Token> prompt, int64_t new_tokens, bool streams,
                                 const nlohmann::json& more) {
  nlohmann::json request = {{"prompt", prompt},
                            {"max_tokens", new_tokens},
                            {"temperature", 0},
                            {"ignore_eos", true},
                            {"cache_prompt", false}};
  if (streams) request.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
  request.update(more);
  return request;
}

void ConfirmUsage(const nlohmann::json& usage, int64_t prompt_tokens, int64_t new_tokens) {
  ConfirmCount("prompt tokens", usage.at("prompt_tokens"), prompt_tokens);
  ConfirmCount("new tokens", usage.at("completion_tokens"), new_tokens);
  const nlohmann::json details = usage.value("prompt_tokens_details", nlohmann::json());
  if (details.is_object() && details.value("cached_tokens", nlohmann::json()).is_number())
    ConfirmCount("cached prompt tokens", details["cached_tokens"], 0);
}

std::vector<double> ReadStream(const HttpReply& reply, int64_t prompt_tokens, int64_t new_tokens) {
  std::vector<double> chunk_seconds;
  std::string_view with_usage;
  auto arrival = reply.arrivals.begin();
  for (const std::string_view line : absl::StrSplit(reply.body, '\n')) {
    if (!line.starts_with("data:")) continue;
    while (reply.body.data() + arrival->first < line.data() + line.size()) ++arrival;
    const std::string_view event = line.substr(5);
    if (const std::string_view error = AfterKey(event, "\"error\":");
        !error.empty() && !error.starts_with("null"))
      throw Error(Fault::kInternal, "the server gave up: ", error);
    if (AfterKey(event, "\"usage\":").starts_with('{')) with_usage = event;
    if (const std::string_view text = AfterKey(event, "\"text\":");
        text.starts_with('"') && !text.starts_with("\"\""))
      chunk_seconds.push_back(arrival->second);
  }
  if (with_usage.empty() || chunk_seconds.empty())
    throw Error(Fault::kInternal, "the stream ended without its text or its usage");
  ConfirmUsage(nlohmann::json::parse(with_usage).at("usage"), prompt_tokens, new_tokens);
  return chunk_seconds;
}

void MakeUnlikeTheLast(std::span<Token> prompt, int64_t vocab) {
  static int64_t prompts_sent =
      std::random_device()();  // A remote server remembers earlier sweeps.
  int64_t digits = ++prompts_sent;
  for (Token& token : prompt.first(std::min<size_t>(prompt.size(), 3))) {
    token = static_cast<Token>(digits % vocab);
    digits /= vocab;
  }
}

}  // namespace ridgeline
