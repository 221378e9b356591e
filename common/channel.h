#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>

namespace ridgeline {

// The largest message that either side accepts.
inline constexpr int kMaxMessageBytes = 32 << 20;

struct HostPort {
  std::string host;  // An IPv6 address keeps its brackets.
  int port = 0;
};

absl::StatusOr<HostPort> ParseHostPort(const std::string& address);

// A channel to the coordinator at HOST:PORT or unix:PATH. It connects on first use.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const std::string& address);

// Keeps gRPC's own log lines off stderr, unless GRPC_VERBOSITY asks for them.
void SilenceGrpc();

grpc::Status ToGrpc(const absl::Status& status);
absl::Status FromGrpc(const grpc::Status& status);

struct CallOptions {
  absl::Duration timeout = absl::Seconds(30);
  std::stop_token stop;  // Cancels the call.
};

// Makes one unary call.
template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Stub& stub,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request, const CallOptions& options = {}) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() +
                       absl::ToChronoMicroseconds(options.timeout));
  const std::stop_callback cancel(options.stop, [&] { context.TryCancel(); });
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  if (!status.ok()) return FromGrpc(status);
  return response;
}

// Whether a call failed on the way, so that repeating it may work.
bool IsTransient(const absl::Status& status);

}  // namespace ridgeline
