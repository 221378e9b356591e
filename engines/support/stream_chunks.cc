#include "engines/support/stream_chunks.h"

#include <absl/strings/ascii.h>

#include "engines/support/server_process.h"

namespace ridgeline {
namespace {

using Chunk = StreamChunks::Chunk;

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

std::string_view AfterKey(std::string_view event, std::string_view quoted_key) {
  const size_t start = event.find(quoted_key);
  return start == std::string_view::npos
             ? ""
             : absl::StripLeadingAsciiWhitespace(event.substr(start + quoted_key.size()));
}

void StreamChunks::Add(std::string_view event, std::span<const std::string_view> quoted_keys,
                       bool finishes) {
  if (const std::string_view error = AfterKey(event, "\"error\":");
      !error.empty() && !error.starts_with("null"))
    throw Error(Fault::kInternal, "the server gave up: ", ServersWords(error));
  while (reply_.body.data() + reply_.arrivals[arrival_].first < event.data() + event.size())
    ++arrival_;
  Chunk chunk{.seconds = reply_.arrivals[arrival_].second, .finishes = finishes};
  bool has_text = false;
  for (const std::string_view key : quoted_keys) {
    const std::string_view text = AfterKey(event, key);
    if (!text.starts_with('"')) continue;
    has_text = true;
    chunk.text_bytes += StringLength(text);
    if (keeps_text_)
      text_ += nlohmann::json::parse(text.substr(0, StringLength(text) + 2)).get<std::string>();
  }
  const bool only_opens = chunks_.empty() && chunk.text_bytes == 0 && !finishes &&
                          !AfterKey(event, "\"role\":").empty();
  // An answer may have only tokens with no text.
  if ((has_text && !only_opens) || (finishes && chunks_.empty())) chunks_.push_back(chunk);
}

void StreamChunks::Conclude(double own_steps_seconds, Answer& answer) {
  if (chunks_.empty())
    throw Error(Fault::kInternal, "the stream ended without its text or its usage");
  const int64_t tokens = std::max<int64_t>(answer.new_tokens, 1);
  KeepThoseOfTokens(chunks_, tokens);
  answer.text = std::move(text_);
  answer.is_burst = StartsWithBurst(chunks_, tokens);
  for (const Chunk& chunk : chunks_) answer.chunk_seconds.push_back(chunk.seconds);
  if (!answer.is_burst) {
    answer.first_token_seconds = chunks_.front().seconds;
  } else if (own_steps_seconds > 0 && own_steps_seconds < chunks_.back().seconds) {
    answer.first_token_seconds = chunks_.back().seconds - own_steps_seconds;
  }
}

}  // namespace ridgeline
