#include "common/channel.h"

#include <absl/log/globals.h>
#include <absl/strings/numbers.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/paths.h"
#include "common/status.h"

namespace ridgeline {

absl::StatusOr<HostPort> ParseHostPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  HostPort parsed{.host = address.substr(0, colon)};
  if (colon == std::string::npos || colon == 0 || address.find('/') != std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &parsed.port) || parsed.port < 0 ||
      parsed.port > 65535) {
    return absl::InvalidArgumentError("'" + address +
                                      "' is not an address; write HOST:PORT, as in 127.0.0.1:7411");
  }
  return parsed;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const std::string& address) {
  if (!address.starts_with("unix:")) RETURN_IF_ERROR(ParseHostPort(address).status());
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // A proxy that is set for downloads cannot reach the coordinator.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

void SilenceGrpc() {
  if (!Env("GRPC_VERBOSITY")) absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

bool IsTransient(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

}  // namespace ridgeline
