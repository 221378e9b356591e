#include "engines/http_client.h"

#include <curl/curl.h>

#include <deque>

#include "runner/sdk/process_meter.h"

namespace ridgeline {
namespace {

constexpr size_t kLongestReply = 256 << 20;

struct Transfer {
  HttpReply reply;
  double start = 0;
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
};

size_t Receive(char* bytes, size_t, size_t count, void* place) {
  auto& [reply, start, handle] = *static_cast<Transfer*>(place);
  reply.body.append(bytes, count);
  reply.arrivals.emplace_back(reply.body.size(), ProcessMeter().Seconds() - start);
  return reply.body.size() > kLongestReply ? 0 : count;
}

}  // namespace

HttpClient::HttpClient(std::string base_url, std::string api_key)
    : base_url_(std::move(base_url)),
      api_key_(std::move(api_key)),
      connections_(curl_multi_init()) {}

HttpClient::~HttpClient() { curl_multi_cleanup(connections_); }

HttpReply HttpClient::Get(const std::string& path) { return Exchange(path, {""}).front(); }

std::vector<HttpReply> HttpClient::Post(const std::string& path,
                                        std::span<const nlohmann::json> bodies) {
  std::vector<std::string> texts;
  for (const nlohmann::json& body : bodies) texts.push_back(body.dump());
  return Exchange(path, texts);
}

std::vector<HttpReply> HttpClient::Exchange(const std::string& path,
                                            const std::vector<std::string>& bodies) {
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  curl_slist_append(headers.get(), "Expect:");  // It would cost a round trip.
  if (!api_key_.empty())
    curl_slist_append(headers.get(), ("Authorization: Bearer " + api_key_).c_str());
  std::deque<Transfer> transfers;
  for (const std::string& body : bodies) {
    Transfer& transfer = transfers.emplace_back();
    CURL* const handle = transfer.handle.get();
    curl_easy_setopt(handle, CURLOPT_URL, (base_url_ + path).c_str());
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 10L);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Receive);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, &transfer);
    if (body.empty()) {
      curl_easy_setopt(handle, CURLOPT_TIMEOUT, 10L);
    } else {
      curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.c_str());
    }
    curl_multi_add_handle(connections_, handle);
  }
  const double start = ProcessMeter().Seconds();
  for (Transfer& transfer : transfers) transfer.start = start;
  for (int running = 1; running > 0;) {
    curl_multi_perform(connections_, &running);
    int left = 0;
    while (const CURLMsg* const ended = curl_multi_info_read(connections_, &left)) {
      Transfer* transfer = nullptr;
      curl_easy_getinfo(ended->easy_handle, CURLINFO_PRIVATE, &transfer);
      HttpReply& reply = transfer->reply;
      reply.seconds = ProcessMeter().Seconds() - start;
      if (ended->data.result == CURLE_OK) {
        curl_easy_getinfo(ended->easy_handle, CURLINFO_RESPONSE_CODE, &reply.status);
      } else {
        reply.body = curl_easy_strerror(ended->data.result);
      }
      curl_multi_remove_handle(connections_, ended->easy_handle);
    }
    if (running > 0) curl_multi_poll(connections_, nullptr, 0, 1000, nullptr);
  }
  std::vector<HttpReply> replies;
  replies.reserve(transfers.size());
  for (Transfer& transfer : transfers) replies.push_back(std::move(transfer.reply));
  return replies;
}

}  // namespace ridgeline
