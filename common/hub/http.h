#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <stop_token>
#include <string>

// The calls follow redirects, and give the token to no other host. Unavailable: worth retrying.
// NotFound: status 404. PermissionDenied: 401 or 403. Cancelled: a stop was requested.
namespace ridgeline::http {

struct Request {
  std::string url;
  std::string bearer_token;  // May be empty.
  std::stop_token stop;
};

// Names are in lower case.
using Headers = std::map<std::string, std::string>;

// The headers of the first response that `suffices`, or else of the last. The Hub says what a file
// is in its redirect to another host, and a mirror may leave that to the redirect's target.
absl::StatusOr<Headers> Head(const Request& request,
                             const std::function<bool(const Headers&)>& suffices);

// Continues from what `file` holds already, if the server allows. `progress` gets the bytes so far.
// DataLoss: the server sends more than `size`.
absl::Status Download(const Request& request, const std::filesystem::path& file, int64_t size,
                      const std::function<void(int64_t)>& progress);

// `count` bytes from `offset`, or those that there are.
absl::StatusOr<std::string> GetRange(const Request& request, int64_t offset, int64_t count);

// The first MiB, from a server of the user's own: through no proxy, and with no redirect.
absl::StatusOr<std::string> GetDirectly(const Request& request);

// How long the server that caused this error asked to be left alone. Zero if it did not say.
absl::Duration WaitAskedFor(const absl::Status& status);

}  // namespace ridgeline::http
