#pragma once

#include <functional>
#include <string>

#include "common/text/text.h"
#include "ridgeline/v1/records.pb.h"
#include "storage/results.h"

namespace ridgeline {

// Gathers items into messages of a moderate size.
template <typename Response>
class Batcher {
 public:
  // `write` returns whether the caller still listens, as do the methods below.
  explicit Batcher(std::function<bool(Response&)> write) : write_(std::move(write)) {}

  Response& message() { return message_; }

  bool Added(size_t bytes) { return (bytes_ += bytes) < 128 << 10 || Flush(); }
  bool Flush() {
    bytes_ = 0;
    const bool written = write_(message_);
    message_.Clear();
    return written;
  }

  bool AddRow(const storage::Row& from) {
    v1::Row& row = *message_.add_rows();
    for (int i = 0; i < from.size(); ++i) {
      Cell cell = from.Value(i);
      if (auto* text = std::get_if<std::string>(&cell);
          text != nullptr && ValidUtf8Length(*text) < text->size())
        *text = ValidUtf8(*text);
      *row.add_values() = storage::ValueOf(cell);
    }
    return Added(row.ByteSizeLong());
  }

 private:
  std::function<bool(Response&)> write_;
  Response message_;
  size_t bytes_ = 0;
};

}  // namespace ridgeline
