#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <chrono>
#include <memory>
#include <stop_token>
#include <string>

#include "common/rpc/token.h"

namespace ridgeline {

// The largest messages that a coordinator and its callers accept.
inline constexpr int kMaxRequestBytes = 8 << 20;
inline constexpr int kMaxResponseBytes = 64 << 20;

// What a call may have in flight.
inline constexpr int kWindowBytes = 1 << 20;

// A channel to the coordinator at HOST:PORT or unix:PATH. It connects on first use. With a token it
// uses TLS, and without one it goes no further than this machine.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const std::string& address,
                                                           const std::optional<AccessToken>& token);

// What to try after a call that got no answer.
std::string RemedyForSilence(const absl::Status& status);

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
