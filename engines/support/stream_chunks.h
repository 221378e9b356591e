#pragma once

#include <string_view>

#include "engines/support/server_api.h"

namespace ridgeline {

// What follows a key in JSON, or nothing. No text can imitate it, since its quotes are escaped.
// Parsing each of a thousand streams' chunks would delay the timing of the next.
std::string_view AfterKey(std::string_view event, std::string_view quoted_key);

// The chunks of one stream, and when its tokens came.
class StreamChunks {
 public:
  struct Chunk {
    double seconds = 0;
    size_t text_bytes = 0;
    bool finishes = false;
  };

  // `reply` must outlive it.
  StreamChunks(const HttpReply& reply, bool keeps_text) : reply_(reply), keeps_text_(keeps_text) {}

  // `event` is the next part of the reply's body. Its text is under any of the keys. Throws Error
  // if it tells of one.
  void Add(std::string_view event, std::span<const std::string_view> quoted_keys, bool finishes);

  int64_t count() const { return std::ssize(chunks_); }

  // `answer` has its count of tokens. `own_steps_seconds` is 0 if the server does not tell.
  void Conclude(double own_steps_seconds, Answer& answer);

 private:
  const HttpReply& reply_;
  bool keeps_text_;
  size_t arrival_ = 0;
  std::vector<Chunk> chunks_;
  std::string text_;
};

}  // namespace ridgeline
