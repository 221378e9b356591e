#pragma once

#include <functional>
#include <list>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "common/system/descriptor.h"

namespace ridgeline {

struct HttpReply {
  int64_t status = 0;  // 0 if the exchange broke off, and `body` then says why.
  std::string body;
  bool is_too_long = false;  // This side broke it off for that.
  // Each part of the body: where it ends, and when it came. Times count from the sending.
  std::vector<std::pair<size_t, double>> arrivals;
  double seconds = 0;
};

// Speaks to one server, never through a proxy, and follows no redirect. Its work for an event does
// not grow with the count of exchanges under way.
class HttpClient {
 public:
  HttpClient(std::string base_url, std::string api_key);
  HttpClient(const HttpClient&) = delete;
  ~HttpClient();

  // It gives up after some seconds.
  HttpReply Get(const std::string& path);

  // All at once. It waits for as long as they take. Each asks for at most so many `tokens`.
  std::vector<HttpReply> Post(const std::string& path, std::span<const nlohmann::json> bodies,
                              int64_t tokens);

  // Starts an exchange, which is a GET if it has no body. Times count from `since`, on
  // ProcessMeter's clock. A later Advance calls `done`, also once the reply is far longer than
  // so many `tokens` could make it, or its stream has said [DONE] and stays open.
  void Send(const std::string& path, const std::string& body, int64_t tokens, double since,
            std::function<void(HttpReply)> done);

  // Waits for something to happen, at most that long, and deals with it.
  void Advance(double seconds);

  // Ends the exchanges under way, with no call of `done`.
  void Abandon();

 private:
  struct Transfer;

  void SetDue(Transfer& transfer, double due);
  // Calls its `done`, unless that has been called.
  static void Answer(Transfer& transfer, int curl_code);
  void Remove(Transfer& transfer);

  std::string base_url_;
  std::string api_key_;
  void* connections_;
  Descriptor sockets_;
  std::list<Transfer> transfers_;
  std::set<std::pair<double, Transfer*>> lingering_;  // After [DONE], by when each is due.
};

}  // namespace ridgeline
