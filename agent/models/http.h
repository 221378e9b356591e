#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <stop_token>
#include <string>

// Both calls follow redirects, and give the token to no other host. Unavailable: worth retrying.
// NotFound: status 404. PermissionDenied: 401 or 403. Cancelled: a stop was requested.
namespace ridgeline::http {

struct Request {
  std::string url;
  std::string bearer_token;  // May be empty.
  std::stop_token stop;
};

// Names are in lower case.
using Headers = std::map<std::string, std::string>;

// The headers of the last response from the URL's own host. A redirect to another host is not
// followed: that is where the Hub says what the file is.
absl::StatusOr<Headers> Head(const Request& request);

// Continues from what `file` holds already, if the server allows. `progress` gets the bytes so far.
absl::Status Download(const Request& request, const std::filesystem::path& file,
                      const std::function<void(int64_t)>& progress);

}  // namespace ridgeline::http
