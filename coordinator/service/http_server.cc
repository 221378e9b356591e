#include "coordinator/service/http_server.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <httplib.h>

#include <thread>

#include "common/status.h"

namespace ridgeline {
namespace {

int HttpCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kNotFound:
      return httplib::BadRequest_400;
    case absl::StatusCode::kUnauthenticated:
      return httplib::Unauthorized_401;
    case absl::StatusCode::kPermissionDenied:
      return httplib::Forbidden_403;
    default:
      return httplib::ServiceUnavailable_503;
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

std::unique_ptr<httplib::Server> NewServer(const std::optional<ServerCertificate>& certificate) {
  if (!certificate) return std::make_unique<httplib::Server>();
  const auto& [chain, key] = *certificate;
  return std::make_unique<httplib::SSLServer>(
      httplib::SSLServer::PemMemory{chain.data(), chain.size(), key.data(), key.size()});
}

class Listener : public HttpServer {
 public:
  explicit Listener(Options options)
      : options_(std::move(options)), server_(NewServer(options_.certificate)) {}

  ~Listener() override {
    server_->stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Run() {
    // The default would let two coordinators share the port.
    server_->set_socket_options(
        [](int socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    server_->new_task_queue = [] { return new httplib::ThreadPool(2, 32, 256); };
    server_->set_payload_max_length(0);
    server_->set_keep_alive_timeout(1);
    server_->set_default_headers({{"X-Content-Type-Options", "nosniff"},
                                  {"Cache-Control", "no-store"},
                                  {"X-Frame-Options", "DENY"}});
    for (const Route& route : options_.routes) {
      server_->Get(route.path, [&](const httplib::Request& request, httplib::Response& response) {
        Respond(route, request, response);
      });
    }
    std::string host = options_.address.host;
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    port_ = options_.address.port;
    const bool any_port = port_ == 0;
    if (any_port) port_ = server_->bind_to_any_port(host);
    if (any_port ? port_ < 0 : !server_->bind_to_port(host, port_)) {
      return absl::FailedPreconditionError(
          absl::StrCat("cannot listen on ", options_.address.host, ":", options_.address.port,
                       "; stop the program that has that port, or choose another with --http"));
    }
    thread_ = std::thread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return absl::OkStatus();
  }

  int port() const override { return port_; }

 private:
  absl::Status Admit(const httplib::Request& request) const {
    if (options_.authenticator != nullptr)
      return options_.authenticator->Admit(AsBearer(request.get_header_value("Authorization")),
                                           Access::kRead);
    // A web page could otherwise read this server by pointing a name of its own at loopback.
    const std::string host = request.get_header_value("Host");
    const absl::StatusOr<HostPort> parsed = ParseHostPort(host);
    return IsLoopback(parsed.ok() ? parsed->host : host)
               ? absl::OkStatus()
               : absl::PermissionDeniedError(
                     "ask for localhost or 127.0.0.1, or serve with --require-token");
  }

  void Respond(const Route& route, const httplib::Request& request,
               httplib::Response& response) const {
    const absl::Status admitted = route.needs_token ? Admit(request) : absl::OkStatus();
    absl::StatusOr<std::string> body = admitted.ok() ? Capture(route.answer) : admitted;
    if (body.ok()) return response.set_content(*std::move(body), route.content_type);
    response.status = HttpCode(body.status());
    if (absl::IsUnauthenticated(body.status()))
      response.set_header("WWW-Authenticate",
                          R"(Basic realm="Ridgeline: the password is a token")");
    response.set_content(absl::StrCat(body.status().message(), "\n"), "text/plain; charset=utf-8");
  }

  Options options_;
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(Options options) {
  auto listener = std::make_unique<Listener>(std::move(options));
  RETURN_IF_ERROR(listener->Run());
  return listener;
}

}  // namespace ridgeline
