#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>

namespace ridgeline {

// What an HTTP GET of one path gives.
struct Route {
  std::string path;
  std::string content_type;
  std::function<absl::StatusOr<std::string>()> answer;  // Called on a thread of the route's own.
  bool needs_token = true;
};

}  // namespace ridgeline
