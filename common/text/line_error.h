#pragma once

#include <cstdint>

#include "model/error.h"

namespace ridgeline {

// A fault at a line of a user's file. Whoever catches it puts the file's name and a colon first.
class LineError : public Error {
 public:
  template <typename... Parts>
  explicit LineError(int64_t line, const Parts&... parts)
      : Error(Fault::kInvalid, line, ": ", parts...) {}
};

}  // namespace ridgeline
