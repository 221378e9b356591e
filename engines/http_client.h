#pragma once

#include <functional>
#include <list>
#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "common/system/descriptor.h"

namespace ridgeline {

struct HttpReply {
  int64_t status = 0;  // 0 if the exchange broke off, and `body` then says why.
  std::string body;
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

  // All at once. It waits for as long as they take.
  std::vector<HttpReply> Post(const std::string& path, std::span<const nlohmann::json> bodies);

  // Starts an exchange, which is a GET if it has no body. Times count from `since`, on
  // ProcessMeter's clock. A later Advance calls `done`.
  void Send(const std::string& path, const std::string& body, double since,
            std::function<void(HttpReply)> done);

  // Waits for something to happen, at most that long, and deals with it.
  void Advance(double seconds);

  // Ends the exchanges under way, with no call of `done`.
  void Abandon();

 private:
  struct Transfer;

  std::string base_url_;
  std::string api_key_;
  void* connections_;
  Descriptor sockets_;
  std::list<Transfer> transfers_;
};

}  // namespace ridgeline
