#include "common/hub/http.h"

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>
#include <regex>

#include "common/system/paths.h"
#include "common/system/status.h"
#include "common/system/version.h"

namespace ridgeline::http {
namespace {

constexpr long kMaxRedirects = 10;
constexpr const char* kWaitPayload = "ridgeline/wait-seconds";

absl::Status StatusOfResponse(long code, const std::string& url) {
  const std::string message = absl::StrCat(url, " answered with HTTP status ", code);
  if (code == 404) return absl::NotFoundError(message);
  if (code == 401 || code == 403) return absl::PermissionDeniedError(message);
  if (code == 408 || code == 429 || code >= 500) return absl::UnavailableError(message);
  return absl::FailedPreconditionError(message);
}

// Nothing leaves libcurl its own, which an archive that was unpacked elsewhere does not have.
std::optional<std::string> CaBundle() {
  for (const char* variable : {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (auto bundle = Env(variable)) return bundle;
  }
  for (const char* system : {"/etc/ssl/certs/ca-certificates.crt",
                             "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (access(system, R_OK) == 0) return system;
  }
  return std::nullopt;
}

class Transfer {
 public:
  explicit Transfer(
      const Request& request, std::function<void(int64_t)> progress = [](int64_t) {})
      : request_(request), progress_(std::move(progress)) {
    Set(CURLOPT_URL, request.url.c_str());
    Set(CURLOPT_PROTOCOLS_STR, "http,https");
    Set(CURLOPT_USERAGENT, absl::StrCat("ridgeline/", Version()).c_str());
    Set(CURLOPT_ERRORBUFFER, error_.data());
    Set(CURLOPT_FAILONERROR, 1L);
    Set(CURLOPT_NOSIGNAL, 1L);
    Set(CURLOPT_MAXREDIRS, kMaxRedirects);
    Set(CURLOPT_CONNECTTIMEOUT, 15L);
    // A transfer may take any time, but not stall. A mirror can be slow to start a large file.
    Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    Set(CURLOPT_LOW_SPEED_TIME, 120L);
    Set(CURLOPT_NOPROGRESS, 0L);
    Set(CURLOPT_XFERINFOFUNCTION, OnProgress);
    Set(CURLOPT_XFERINFODATA, this);
    if (!request.bearer_token.empty()) {
      Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      Set(CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
    }
    if (const auto bundle = CaBundle()) Set(CURLOPT_CAINFO, bundle->c_str());
  }

  template <typename Value>
  void Set(CURLoption option, Value value) {
    curl_easy_setopt(curl_.get(), option, value);
  }

  // OutOfRange: the server will not continue from where it was asked to.
  absl::Status Perform() {
    const CURLcode code = curl_easy_perform(curl_.get());
    long response = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &response);
    if (code == CURLE_OK) return absl::OkStatus();
    if (code == CURLE_ABORTED_BY_CALLBACK) return absl::CancelledError("interrupted");
    if (code == CURLE_RANGE_ERROR || response == 416) return absl::OutOfRangeError("cannot resume");
    if (code == CURLE_FILESIZE_EXCEEDED)
      return absl::DataLossError(request_.url + " sends more than the size that it declares");
    if (code == CURLE_HTTP_RETURNED_ERROR) {
      absl::Status status = StatusOfResponse(response, request_.url);
      status.SetPayload(kWaitPayload, absl::Cord(std::to_string(SecondsToWait(response))));
      return status;
    }
    const std::string message =
        absl::StrCat("cannot get ", request_.url, ": ",
                     error_[0] != 0 ? error_.data() : curl_easy_strerror(code));
    const bool lasting = code == CURLE_WRITE_ERROR || code == CURLE_PEER_FAILED_VERIFICATION ||
                         code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL;
    return lasting ? absl::FailedPreconditionError(message) : absl::UnavailableError(message);
  }

  Headers headers() const {
    Headers all;
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(curl_.get(), CURLH_HEADER, -1, header)) != nullptr;) {
      all[absl::AsciiStrToLower(header->name)] = header->value;
    }
    return all;
  }

  // Empty unless the response was a redirect.
  std::string redirect() const {
    const char* url = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
    return url != nullptr ? url : "";
  }

 private:
  int64_t SecondsToWait(long response) const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    // As in `"resolvers";r=0;t=55`. The Hub sends it with every answer.
    static const std::regex until_reset(R"(;\s*t=(\d{1,9}))");
    const std::string limit = headers()["ratelimit"].substr(0, 200);
    std::smatch found;
    if (response != 429 || !std::regex_search(limit, found, until_reset)) return seconds;
    return std::max<int64_t>(seconds, std::stoll(found[1]));
  }

  static int OnProgress(void* self, curl_off_t, curl_off_t received, curl_off_t, curl_off_t) {
    const auto& transfer = *static_cast<Transfer*>(self);
    transfer.progress_(received);
    return transfer.request_.stop.stop_requested() ? 1 : 0;
  }

  const Request& request_;
  std::function<void(int64_t)> progress_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

// "https://host:port/"
std::string Origin(const std::string& url) {
  return url.substr(0, url.find('/', url.find("//") + 2)) + "/";
}

absl::Status DownloadFrom(const Request& request, const std::filesystem::path& file, int64_t offset,
                          int64_t size, const std::function<void(int64_t)>& progress) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> out(
      std::fopen(file.c_str(), offset > 0 ? "abe" : "wbe"), std::fclose);
  absl::Status status;
  if (out) {
    Transfer transfer(request, [&](int64_t received) { progress(offset + received); });
    transfer.Set(CURLOPT_FOLLOWLOCATION, 1L);
    transfer.Set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(offset));
    transfer.Set(CURLOPT_WRITEDATA, out.get());
    transfer.Set(CURLOPT_MAXFILESIZE_LARGE, static_cast<curl_off_t>(std::max<int64_t>(size, 1)));
    status = transfer.Perform();
  }
  if (out && std::fflush(out.get()) == 0 && std::ferror(out.get()) == 0) return status;
  return absl::FailedPreconditionError(
      absl::StrCat("cannot write ", file.string(), "; free some space there, or set HF_HOME"));
}

}  // namespace

absl::StatusOr<Headers> Head(const Request& request,
                             const std::function<bool(const Headers&)>& suffices) {
  Request next = request;
  for (long hop = 0; hop < kMaxRedirects; ++hop) {
    Transfer transfer(next);
    transfer.Set(CURLOPT_NOBODY, 1L);
    RETURN_IF_ERROR(transfer.Perform());
    Headers headers = transfer.headers();
    next.url = transfer.redirect();
    if (next.url.empty()) return headers;
    headers.erase("content-length");  // It is that of the redirect's own body.
    const bool leaves = !next.url.starts_with(Origin(request.url));
    if (leaves && suffices(headers)) return headers;
    if (leaves) next.bearer_token.clear();
  }
  return absl::FailedPreconditionError(request.url + " redirects without end");
}

static absl::StatusOr<std::string> StartOfBody(Transfer& transfer, size_t count) {
  struct Body {
    std::string bytes;
    size_t most;
  } body{.most = count};
  transfer.Set(CURLOPT_WRITEDATA, &body);
  transfer.Set(
      CURLOPT_WRITEFUNCTION, +[](char* data, size_t, size_t size, void* into) {
        Body& taken = *static_cast<Body*>(into);
        const size_t wanted = std::min(size, taken.most - taken.bytes.size());
        taken.bytes.append(data, wanted);
        return wanted;
      });
  const absl::Status status = transfer.Perform();
  if (body.bytes.size() < body.most) RETURN_IF_ERROR(status);
  return std::move(body.bytes);
}

absl::StatusOr<std::string> GetDirectly(const Request& request) {
  Transfer transfer(request);
  transfer.Set(CURLOPT_PROXY, "");
  transfer.Set(CURLOPT_TIMEOUT, 15L);
  return StartOfBody(transfer, 1 << 20);
}

absl::StatusOr<std::string> GetRange(const Request& request, int64_t offset, int64_t count) {
  Transfer transfer(request);
  transfer.Set(CURLOPT_FOLLOWLOCATION, 1L);
  transfer.Set(CURLOPT_RANGE, absl::StrCat(offset, "-", offset + count - 1).c_str());
  ASSIGN_OR_RETURN(std::string bytes, StartOfBody(transfer, count));
  if (offset > 0 &&
      !transfer.headers()["content-range"].starts_with(absl::StrCat("bytes ", offset, "-")))
    return absl::FailedPreconditionError(
        request.url + " does not send parts of a file; download the whole of it");
  if (bytes.empty()) return absl::UnavailableError(request.url + " sent nothing");
  return bytes;
}

absl::Duration WaitAskedFor(const absl::Status& status) {
  int64_t seconds = 0;
  const std::string text(status.GetPayload(kWaitPayload).value_or(absl::Cord()));
  return absl::SimpleAtoi(text, &seconds) ? absl::Seconds(seconds) : absl::ZeroDuration();
}

absl::Status Download(const Request& request, const std::filesystem::path& file, int64_t size,
                      const std::function<void(int64_t)>& progress) {
  std::error_code missing;
  const auto present = static_cast<int64_t>(std::filesystem::file_size(file, missing));
  const absl::Status status = DownloadFrom(request, file, missing ? 0 : present, size, progress);
  return absl::IsOutOfRange(status) ? DownloadFrom(request, file, 0, size, progress) : status;
}

}  // namespace ridgeline::http
