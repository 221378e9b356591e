#include "engines/http_client.h"

#include <curl/curl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include <absl/time/time.h>

#include <array>

#include "runner/sdk/process_meter.h"

namespace ridgeline {

struct HttpClient::Transfer {
  static size_t Receive(char* bytes, size_t, size_t count, void* place) {
    constexpr size_t kLongestReply = 256 << 20;
    Transfer& transfer = *static_cast<Transfer*>(place);
    HttpReply& reply = transfer.reply;
    reply.body.append(bytes, count);
    reply.arrivals.emplace_back(reply.body.size(), ProcessMeter().Seconds() - transfer.since);
    return reply.body.size() > kLongestReply ? 0 : count;
  }

  double since = 0;
  std::function<void(HttpReply)> done;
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
  transfers_.clear();
}

HttpReply HttpClient::Get(const std::string& path) {
  HttpReply reply;
  Send(path, "", ProcessMeter().Seconds(), [&](HttpReply given) { reply = std::move(given); });
  while (!transfers_.empty()) Advance(1);
  return reply;
}

std::vector<HttpReply> HttpClient::Post(const std::string& path,
                                        std::span<const nlohmann::json> bodies) {
  std::vector<std::string> texts;
  for (const nlohmann::json& body : bodies) texts.push_back(body.dump());
  std::vector<HttpReply> replies(texts.size());
  const double start = ProcessMeter().Seconds();
  for (size_t i = 0; i < texts.size(); ++i)
    Send(path, texts[i], start, [&replies, i](HttpReply given) { replies[i] = std::move(given); });
  while (!transfers_.empty()) Advance(1);
  return replies;
}

void HttpClient::Send(const std::string& path, const std::string& body, double since,
                      std::function<void(HttpReply)> done) {
  Transfer& transfer = transfers_.emplace_back(since, std::move(done));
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

void HttpClient::Advance(double seconds) {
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
    HttpReply reply = std::move(transfer->reply);
    reply.seconds = ProcessMeter().Seconds() - transfer->since;
    if (ended->data.result == CURLE_OK) {
      curl_easy_getinfo(ended->easy_handle, CURLINFO_RESPONSE_CODE, &reply.status);
    } else {
      reply.body = curl_easy_strerror(ended->data.result);
    }
    curl_multi_remove_handle(connections_, ended->easy_handle);
    const auto done = std::move(transfer->done);
    transfers_.erase(transfer->self);
    done(std::move(reply));
  }
}

}  // namespace ridgeline
