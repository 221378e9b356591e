#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace ridgeline {

// Turns a file's bytes, in UTF-8 or UTF-16 with any line endings, into UTF-8 with "\n" and no
// byte-order mark. `name` is for messages.
absl::StatusOr<std::string> DecodeText(std::string_view bytes, const std::string& name);

}  // namespace ridgeline
