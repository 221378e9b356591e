#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

namespace ridgeline {

struct HttpReply {
  int64_t status = 0;  // 0 if the exchange broke off, and `body` then says why.
  std::string body;
  // Each part of the body: where it ends, and when it came. Times count from the sending.
  std::vector<std::pair<size_t, double>> arrivals;
  double seconds = 0;
};

// Speaks to one server, never through a proxy, and follows no redirect.
class HttpClient {
 public:
  HttpClient(std::string base_url, std::string api_key);
  HttpClient(const HttpClient&) = delete;
  ~HttpClient();

  // It gives up after some seconds.
  HttpReply Get(const std::string& path);

  // All at once. It waits for as long as they take.
  std::vector<HttpReply> Post(const std::string& path, std::span<const nlohmann::json> bodies);

 private:
  std::vector<HttpReply> Exchange(const std::string& path, const std::vector<std::string>& bodies);

  std::string base_url_;
  std::string api_key_;
  void* connections_;
};

}  // namespace ridgeline
