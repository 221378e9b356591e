#include "engines/support/http_client.h"

#include <curl/curl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <absl/strings/ascii.h>
#include <absl/time/time.h>

#include <array>

#include "runner/sdk/process_meter.h"

namespace ridgeline {

struct HttpClient::Transfer {
  static size_t Receive(char* bytes, size_t, size_t count, void* place) {
    constexpr std::string_view kEvent = "data:";
    constexpr double kSecondsToClose = 0.01;
    Transfer& transfer = *static_cast<Transfer*>(place);
    if (!transfer.done) return 0;
    HttpReply& reply = transfer.reply;
    const size_t unsearched = reply.body.size() - std::min(reply.body.size(), kEvent.size() - 1);
    const double now = ProcessMeter().Seconds();
    reply.body.append(bytes, count);
    reply.arrivals.emplace_back(reply.body.size(), now - transfer.since);
    for (size_t at = unsearched; (at = reply.body.find(kEvent, at)) != std::string::npos; ++at)
      transfer.events_left -= at == 0 || reply.body[at - 1] == '\n' ? 1 : 0;
    const std::string_view text = absl::StripTrailingAsciiWhitespace(reply.body);
    if (transfer.due == 0 && (text.ends_with("\ndata: [DONE]") || text.ends_with("\ndata:[DONE]")))
      transfer.client->SetDue(transfer, now + kSecondsToClose);
    reply.is_too_long = transfer.events_left < 0 || reply.body.size() > transfer.most_bytes;
    return reply.is_too_long ? 0 : count;
  }

  HttpClient* client = nullptr;
  double since = 0;
  std::function<void(HttpReply)> done;
  int64_t events_left = 0;
  size_t most_bytes = 0;
  double due = 0;
  HttpReply reply;
  bool resent = false;
  std::list<Transfer>::iterator self;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
};

static int WatchSocket(CURL*, curl_socket_t socket, int wanted, void* sockets, void*) {
  const int watcher = static_cast<Descriptor*>(sockets)->get();
  epoll_event event{.events = ((wanted & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                              ((wanted & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                    .data = {.fd = socket}};
  if (wanted == CURL_POLL_REMOVE) {
    epoll_ctl(watcher, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(watcher, EPOLL_CTL_MOD, socket, &event) != 0) {
    epoll_ctl(watcher, EPOLL_CTL_ADD, socket, &event);
  }
  return 0;
}

HttpClient::HttpClient(std::string base_url, std::string api_key)
    : base_url_(std::move(base_url)),
      api_key_(std::move(api_key)),
      connections_(curl_multi_init()),
      sockets_(epoll_create1(EPOLL_CLOEXEC)) {
  curl_multi_setopt(connections_, CURLMOPT_SOCKETFUNCTION, WatchSocket);
  curl_multi_setopt(connections_, CURLMOPT_SOCKETDATA, &sockets_);
  // The usual limit is about a thousand.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

HttpClient::~HttpClient() {
  Abandon();
  curl_multi_cleanup(connections_);
}

void HttpClient::Abandon() {
  for (Transfer& transfer : transfers_)
    curl_multi_remove_handle(connections_, transfer.handle.get());
  lingering_.clear();
  transfers_.clear();
}

HttpReply HttpClient::Get(const std::string& path) {
  constexpr int64_t kLongestList = 4096;  // Of models, as if each were a token.
  std::optional<HttpReply> reply;
  Send(path, "", kLongestList, ProcessMeter().Seconds(),
       [&](HttpReply given) { reply = std::move(given); });
  while (!reply) Advance(1);
  return *std::move(reply);
}

std::vector<HttpReply> HttpClient::Post(const std::string& path,
                                        std::span<const nlohmann::json> bodies, int64_t tokens) {
  std::vector<std::string> texts;
  for (const nlohmann::json& body : bodies) texts.push_back(body.dump());
  std::vector<HttpReply> replies(texts.size());
  size_t awaited = texts.size();
  const double start = ProcessMeter().Seconds();
  for (size_t i = 0; i < texts.size(); ++i) {
    Send(path, texts[i], tokens, start, [&, i](HttpReply given) {
      replies[i] = std::move(given);
      --awaited;
    });
  }
  while (awaited > 0) Advance(1);
  return replies;
}

void HttpClient::Send(const std::string& path, const std::string& body, int64_t tokens,
                      double since, std::function<void(HttpReply)> done) {
  // A reply may quote its prompt, and a proxy may split a token's text.
  Transfer& transfer = transfers_.emplace_back(this, since, std::move(done), 4 * tokens + 64,
                                               (256 << 10) + 4096 * tokens + 8 * body.size());
  transfer.self = std::prev(transfers_.end());
  transfer.headers.reset(curl_slist_append(nullptr, "Content-Type: application/json"));
  curl_slist_append(transfer.headers.get(), "Expect:");  // It would cost a round trip.
  if (!api_key_.empty())
    curl_slist_append(transfer.headers.get(), ("Authorization: Bearer " + api_key_).c_str());
  CURL* const handle = transfer.handle.get();
  curl_easy_setopt(handle, CURLOPT_URL, (base_url_ + path).c_str());
  curl_easy_setopt(handle, CURLOPT_PROXY, "");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, transfer.headers.get());
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Transfer::Receive);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_PRIVATE, &transfer);
  if (body.empty()) {
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, 10L);
  } else {
    curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, body.c_str());
  }
  curl_multi_add_handle(connections_, handle);
}

void HttpClient::SetDue(Transfer& transfer, double due) {
  lingering_.erase({std::exchange(transfer.due, due), &transfer});
  lingering_.emplace(due, &transfer);
}

void HttpClient::Answer(Transfer& transfer, int curl_code) {
  if (!transfer.done) return;
  HttpReply reply = std::move(transfer.reply);
  reply.seconds = ProcessMeter().Seconds() - transfer.since;
  if (curl_code == CURLE_OK || (transfer.due > 0 && !reply.is_too_long)) {
    curl_easy_getinfo(transfer.handle.get(), CURLINFO_RESPONSE_CODE, &reply.status);
  } else {
    reply.body = curl_easy_strerror(static_cast<CURLcode>(curl_code));
  }
  std::exchange(transfer.done, nullptr)(std::move(reply));
}

void HttpClient::Remove(Transfer& transfer) {
  lingering_.erase({transfer.due, &transfer});
  curl_multi_remove_handle(connections_, transfer.handle.get());
  transfers_.erase(transfer.self);
}

void HttpClient::Advance(double seconds) {
  if (!lingering_.empty())
    seconds = std::min(seconds, lingering_.begin()->first - ProcessMeter().Seconds());
  long due_ms = -1;
  curl_multi_timeout(connections_, &due_ms);
  const timespec wait =
      absl::ToTimespec(absl::Seconds(std::clamp(seconds, 0.0, due_ms < 0 ? 1 : due_ms / 1e3)));
  pollfd any{sockets_.get(), POLLIN};
  ppoll(&any, 1, &wait, nullptr);  // Unlike epoll_wait, it is finer than a millisecond.
  std::array<epoll_event, 64> events;
  int running = 0;
  const int count = epoll_wait(sockets_.get(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i)
    curl_multi_socket_action(connections_, events[i].data.fd, 0, &running);
  curl_multi_socket_action(connections_, CURL_SOCKET_TIMEOUT, 0, &running);

  int left = 0;
  while (const CURLMsg* const ended = curl_multi_info_read(connections_, &left)) {
    Transfer* transfer = nullptr;
    curl_easy_getinfo(ended->easy_handle, CURLINFO_PRIVATE, &transfer);
    // A server may close a kept connection just as the next request sets out, and never see that.
    if (ended->data.result == CURLE_SEND_ERROR && transfer->reply.body.empty() &&
        !std::exchange(transfer->resent, true)) {
      CURL* const handle = transfer->handle.get();
      curl_multi_remove_handle(connections_, handle);
      curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, 1L);
      curl_multi_add_handle(connections_, handle);
      continue;
    }
    Answer(*transfer, ended->data.result);
    Remove(*transfer);
  }
  // A stream that closes a little late leaves its connection to be used again.
  for (const double now = ProcessMeter().Seconds();
       !lingering_.empty() && lingering_.begin()->first <= now;) {
    Transfer& transfer = *lingering_.begin()->second;
    if (transfer.done) {
      SetDue(transfer, now + 1);
      Answer(transfer, CURLE_OK);
    } else {
      Remove(transfer);
    }
  }
}

}  // namespace ridgeline
