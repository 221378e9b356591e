#include "coordinator/service/http_server.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <list>
#include <map>
#include <thread>

#include "common/system/clock.h"
#include "common/system/status.h"
#include "platform/process/local_sockets.h"

namespace ridgeline {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Tcp = asio::ip::tcp;
using HttpRequest = http::request<http::empty_body>;
using SharedText = std::shared_ptr<const std::string>;

constexpr size_t kMostClients = 512;  // One more ends the oldest.
constexpr absl::Duration kTimeToAsk = absl::Seconds(10);
constexpr absl::Duration kTimeToRead = absl::Minutes(2);

http::status HttpCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return http::status::bad_request;
    case absl::StatusCode::kNotFound:
      return http::status::not_found;
    case absl::StatusCode::kUnauthenticated:
      return http::status::unauthorized;
    case absl::StatusCode::kPermissionDenied:
      return http::status::forbidden;
    default:
      return http::status::service_unavailable;
  }
}

// A browser can only be asked for a password, so that stands for the token.
std::string AsBearer(const std::string& authorization) {
  std::string pair;
  if (!absl::StartsWithIgnoreCase(authorization, "Basic ") ||
      !absl::Base64Unescape(authorization.substr(6), &pair))
    return authorization;
  return "Bearer " + pair.substr(pair.find(':') + 1);
}

struct HttpClient {
  Tcp::socket socket;
  absl::Duration deadline = SystemClock().Monotonic() + kTimeToAsk;
  std::atomic<bool> dropped = false;

  void Drop() {
    boost::system::error_code ignored;
    std::ignore = socket.close(ignored);
    dropped = true;
  }
};

// A route with its thread. It reuses an answer for four times as long as that took, so that open
// pages cannot keep a large coordinator busy, and clients share one copy of an answer.
class Page {
 public:
  explicit Page(Route route) : route_(std::move(route)) {}

  const Route& route() const { return route_; }
  asio::thread_pool& thread() { return thread_; }

  // Only on that thread.
  asio::awaitable<absl::StatusOr<SharedText>> Answer(const HttpClient& client) {
    const absl::Duration start = SystemClock().Monotonic();
    if (start < fresh_until_ || client.dropped) co_return text_;
    absl::StatusOr<std::string> made = Capture(route_.answer);
    if (!made.ok()) {
      text_ = made.status();
    } else if (!text_.ok() || **text_ != *made) {
      text_ = std::make_shared<const std::string>(*std::move(made));
    }
    fresh_until_ = start + 5 * (SystemClock().Monotonic() - start);
    co_return text_;
  }

 private:
  Route route_;
  absl::StatusOr<SharedText> text_;
  absl::Duration fresh_until_ = -absl::InfiniteDuration();
  asio::thread_pool thread_{1};
};

// All but the pages' work is done on one thread. A connection serves one request.
class Listener : public HttpServer {
 public:
  explicit Listener(Options options) : options_(std::move(options)) {
    for (const Route& route : options_.routes) pages_.try_emplace(route.path, route);
  }

  ~Listener() override {
    io_.stop();
    if (thread_.joinable()) thread_.join();
    for (auto& [path, page] : pages_) page.thread().stop();
    for (auto& [path, page] : pages_) page.thread().join();
    clients_.clear();
  }

  // Throws if the address cannot be had.
  void Run() {
    if (options_.certificate) {
      tls_.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(tls_->native_handle(), TLS1_2_VERSION);
      tls_->use_certificate_chain(asio::buffer(options_.certificate->chain));
      tls_->use_private_key(asio::buffer(options_.certificate->key), asio::ssl::context::pem);
    }
    std::string host = options_.address.host;
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    const auto found = Tcp::resolver(io_).resolve(host, std::to_string(options_.address.port));
    acceptor_ = Tcp::acceptor(io_, found.begin()->endpoint());
    port_ = acceptor_.local_endpoint().port();
    asio::co_spawn(io_, AcceptAll(), asio::detached);
    asio::co_spawn(io_, DropOverdue(), asio::detached);
    thread_ = std::thread([this] { io_.run(); });
  }

  int port() const override { return port_; }

 private:
  asio::awaitable<void> Pause() {
    asio::steady_timer timer(io_, std::chrono::milliseconds(250));
    co_await timer.async_wait();
  }

  asio::awaitable<void> AcceptAll() {
    while (true) {
      boost::system::error_code error;
      Tcp::socket socket = co_await acceptor_.async_accept(asio::redirect_error(error));
      if (error) {
        co_await Pause();  // It may be out of descriptors.
        continue;
      }
      // Or the kernel would hold megabytes for each client that does not read.
      std::ignore = socket.set_option(Tcp::socket::send_buffer_size(256 << 10), error);
      std::erase_if(clients_, [](const auto& client) { return client.expired(); });
      if (clients_.size() >= kMostClients) {
        clients_.front().lock()->Drop();
        clients_.pop_front();
      }
      auto client = std::make_shared<HttpClient>(std::move(socket));
      clients_.push_back(client);
      asio::co_spawn(io_, Serve(std::move(client)), asio::detached);
    }
  }

  asio::awaitable<void> DropOverdue() {
    while (true) {
      co_await Pause();
      for (const std::weak_ptr<HttpClient>& known : clients_) {
        const std::shared_ptr<HttpClient> client = known.lock();
        if (client && client->deadline < SystemClock().Monotonic()) client->Drop();
      }
    }
  }

  // Any error throws, which closes the connection.
  asio::awaitable<void> Serve(std::shared_ptr<HttpClient> client) {
    if (!tls_) co_return co_await Converse(client->socket, *client);
    asio::ssl::stream<Tcp::socket&> stream(client->socket, *tls_);
    co_await stream.async_handshake(asio::ssl::stream_base::server);
    co_await Converse(stream, *client);
    co_await stream.async_shutdown();
  }

  template <typename Stream>
  asio::awaitable<void> Converse(Stream& stream, HttpClient& client) {
    boost::beast::flat_buffer buffer;
    HttpRequest request;
    co_await http::async_read(stream, buffer, request);
    client.deadline = SystemClock().Monotonic() + kTimeToRead;
    const absl::StatusOr<Page*> page = PageFor(request, client);
    absl::StatusOr<SharedText> text = page.ok() ? absl::UnknownError("") : page.status();
    if (page.ok())
      text =
          co_await asio::co_spawn((*page)->thread(), (*page)->Answer(client), asio::use_awaitable);

    const std::string problem = absl::StrCat(text.status().message(), "\n");
    const std::string& body = text.ok() ? **text : problem;
    http::response<http::span_body<const char>> response(
        text.ok() ? http::status::ok : HttpCode(text.status()), request.version());
    response.set(http::field::content_type,
                 text.ok() ? (*page)->route().content_type : "text/plain; charset=utf-8");
    response.set(http::field::cache_control, "no-store");
    response.set("X-Content-Type-Options", "nosniff");
    response.set("X-Frame-Options", "DENY");
    if (absl::IsUnauthenticated(text.status()))
      response.set(http::field::www_authenticate,
                   R"(Basic realm="Ridgeline: the password is a token")");
    response.keep_alive(false);
    response.content_length(body.size());
    if (request.method() != http::verb::head) response.body() = {body.data(), body.size()};
    co_await http::async_write(stream, response);
  }

  absl::StatusOr<Page*> PageFor(const HttpRequest& request, HttpClient& client) {
    const std::string target(request.target());
    const auto page = pages_.find(target.substr(0, target.find('?')));
    if (page == pages_.end() ||
        (request.method() != http::verb::get && request.method() != http::verb::head))
      return absl::NotFoundError("there is no such page");
    if (page->second.route().needs_token) RETURN_IF_ERROR(Admit(request, client));
    return &page->second;
  }

  absl::Status Admit(const HttpRequest& request, HttpClient& client) const {
    if (tls_ || UserOfPeer(client.socket.native_handle()) != geteuid())
      return options_.authenticator.Admit(AsBearer(request[http::field::authorization]),
                                          Access::kRead);
    // A web page could otherwise read this server by pointing a name of its own at loopback.
    const std::string host = request[http::field::host];
    const absl::StatusOr<HostPort> parsed = ParseHostPort(host);
    return IsLoopback(parsed.ok() ? parsed->host : host)
               ? absl::OkStatus()
               : absl::PermissionDeniedError(
                     "ask for localhost or 127.0.0.1, or serve with --require-token");
  }

  Options options_;
  std::optional<asio::ssl::context> tls_;
  asio::io_context io_{1};
  Tcp::acceptor acceptor_{io_};
  std::map<std::string, Page> pages_;  // After `io_`, since their queues hold its sockets.
  std::list<std::weak_ptr<HttpClient>> clients_;  // From the oldest.
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Options options) {
  const std::string address = absl::StrCat(options.address.host, ":", options.address.port);
  auto listener = std::make_unique<Listener>(std::move(options));
  try {
    listener->Run();
  } catch (const boost::system::system_error& error) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", address, " (", error.code().message(),
                     "); stop the program that has that port, or choose another with --http"));
  }
  return listener;
}

}  // namespace ridgeline
