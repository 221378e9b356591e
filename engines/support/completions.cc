#include "engines/support/completions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "common/text/secrets.h"
#include "engines/support/hosted_engine.h"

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

struct Chunk {
  double seconds = 0;
  size_t text_bytes = 0;
  bool finishes = false;
};

size_t StringLength(std::string_view quoted) {
  size_t end = 1;
  while (end < quoted.size() && quoted[end] != '"') end += quoted[end] == '\\' ? 2 : 1;
  return end - 1;
}

// A special token has no text, but neither has a chunk that only opens or ends the stream.
void KeepThoseOfTokens(std::vector<Chunk>& chunks, int64_t tokens) {
  const auto is_blank = [&](const Chunk& chunk) {
    return chunks.size() > 1 && chunk.text_bytes == 0;
  };
  if (is_blank(chunks.back()) && chunks.back().finishes && std::ssize(chunks) != tokens)
    chunks.pop_back();
  // No prompt is read in half the time of a step.
  const double step =
      (chunks.back().seconds - chunks.front().seconds) / std::max<int64_t>(tokens - 1, 1);
  auto first = chunks.begin();
  while (first + 1 != chunks.end() && first->text_bytes == 0 &&
         (chunks.end() - first != tokens || (first == chunks.begin() && first->seconds < step / 2)))
    ++first;
  chunks.erase(chunks.begin(), first);
  while (std::ssize(chunks) > tokens && is_blank(chunks.back())) chunks.pop_back();
}

// If the first token came by itself, whatever was joined later changes neither TTFT nor TPOT.
bool StartsWithBurst(const std::vector<Chunk>& chunks, int64_t tokens) {
  if (tokens == 1) return false;
  if (chunks.size() == 1) return true;
  const double quickest_step = std::clamp(chunks[0].seconds / 100, 200e-6, 1.5e-3);
  if (chunks[1].seconds - chunks[0].seconds < quickest_step) return true;
  double bytes = 0;
  for (const Chunk& chunk : chunks) bytes += chunk.text_bytes;
  const int64_t missing = tokens - std::ssize(chunks);
  const bool lacks_many = 4 * missing > tokens;
  if (lacks_many && bytes < tokens) return true;  // Nothing shows when the others were made.
  const double tokens_in_first = chunks[0].text_bytes / std::max(bytes / tokens, 1.0);
  // A long word or a split character explains one chunk less.
  return lacks_many ? tokens_in_first >= 2
                    : missing >= 2 && tokens_in_first >= 0.75 * (missing + 1);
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

void Drafts::Add(const nlohmann::json& answer) {
  if (!answer.contains("timings") || !answer["timings"].is_object()) return;
  const int64_t more = std::max(answer["timings"].value("draft_n", 0), 0);
  proposed += more;
  accepted += std::clamp<int64_t>(answer["timings"].value("draft_n_accepted", 0), 0, more);
}

TimedStream ReadStream(const HttpReply& reply, int64_t prompt_tokens, int64_t new_tokens) {
  std::vector<Chunk> chunks;
  std::string_view with_usage;
  auto arrival = reply.arrivals.begin();
  for (const std::string_view line : absl::StrSplit(reply.body, '\n')) {
    if (!line.starts_with("data:")) continue;
    while (reply.body.data() + arrival->first < line.data() + line.size()) ++arrival;
    const std::string_view event = line.substr(5);
    if (const std::string_view error = AfterKey(event, "\"error\":");
        !error.empty() && !error.starts_with("null"))
      throw Error(Fault::kInternal, "the server gave up: ", WholeWords(error, 900));
    const std::string_view reason = AfterKey(event, "\"finish_reason\":");
    for (const char* cut_short : {"\"abort", "\"error", "\"cancel", "\"content_filter"}) {
      if (reason.starts_with(cut_short))
        throw Error(Fault::kInternal, "the server ended the stream early, with ",
                    reason.substr(0, std::min<size_t>(StringLength(reason) + 2, 40)));
    }
    if (AfterKey(event, "\"usage\":").starts_with('{')) with_usage = event;
    if (const std::string_view text = AfterKey(event, "\"text\":"); text.starts_with('"'))
      chunks.push_back({arrival->second, StringLength(text), reason.starts_with('"')});
  }
  if (with_usage.empty() || chunks.empty())
    throw Error(Fault::kInternal, "the stream ended without its text or its usage");
  const nlohmann::json last = nlohmann::json::parse(with_usage);
  ConfirmUsage(last.at("usage"), prompt_tokens, new_tokens);

  KeepThoseOfTokens(chunks, new_tokens);
  TimedStream stream{.is_burst = StartsWithBurst(chunks, new_tokens)};
  stream.drafts.Add(last);
  for (const Chunk& chunk : chunks) stream.chunk_seconds.push_back(chunk.seconds);
  const double own_steps = last.value("/timings/predicted_ms"_json_pointer, 0.0) / 1e3;
  if (!stream.is_burst) {
    stream.first_token_seconds = chunks.front().seconds;
  } else if (own_steps > 0 && own_steps < chunks.back().seconds) {
    stream.first_token_seconds = chunks.back().seconds - own_steps;
  }
  return stream;
}

}  // namespace ridgeline
