#include "common/rpc/channel.h"

#include <absl/log/globals.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "common/rpc/address.h"
#include "common/rpc/protocol_version.h"
#include "common/system/paths.h"
#include "common/system/status.h"

namespace ridgeline {
namespace {

std::string PemOf(const std::string& der) {
  const std::string base64 = absl::Base64Escape(der);
  return "-----BEGIN CERTIFICATE-----\n" +
         absl::StrJoin(absl::StrSplit(base64, absl::ByLength(64)), "\n") +
         "\n-----END CERTIFICATE-----\n";
}

grpc::ChannelArguments CommonArguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
  arguments.SetUserAgentPrefix(OwnUserAgent());
  // A proxy that is set for downloads cannot reach the coordinator.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Callers repeat their own calls, and each channel is a connection of its own.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Estimating the bandwidth takes a ping for almost every small message.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  // Together these find a coordinator within ten seconds of its return, even after a silent cut,
  // when TCP alone would back off for minutes. The "minimum backoff" limits one try to connect.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 200);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 2000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 5000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 5000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return arguments;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(
    const std::string& address, const std::optional<AccessToken>& token) {
  grpc::ChannelArguments arguments = CommonArguments();
  if (address.starts_with("unix:"))
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  ASSIGN_OR_RETURN(const HostPort parsed, ParseHostPort(address));
  if (!token) {
    if (IsLoopback(parsed.host))
      return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
    return absl::InvalidArgumentError(
        address +
        " is not a loopback address, so it needs a token; make one there with `coordinator token "
        "create`, and give --token-file or set RIDGELINE_TOKEN");
  }
  if (token->own_authority) arguments.SetSslTargetNameOverride(kCoordinatorName);
  const std::string bearer(absl::StripPrefix(AuthorizationOf(*token), "Bearer "));
  return grpc::CreateCustomChannel(
      address,
      grpc::CompositeChannelCredentials(
          grpc::SslCredentials({.pem_root_certs = PemOf(token->authority)}),
          grpc::AccessTokenCredentials(bearer)),
      arguments);
}

std::string RemedyForSilence(const absl::Status& status) {
  const auto mentions = [&](std::string_view words) {
    return absl::StrContainsIgnoreCase(status.message(), words);
  };
  if (mentions("certificate verify failed") || mentions("CERTIFICATE_VERIFY_FAILED"))
    return "the token does not vouch for that server; get one from its own database, and check "
           "both clocks";
  if (mentions("verification")) return "reach it by a name that its certificate has";
  if (mentions("WRONG_VERSION_NUMBER") || mentions("TSI_PROTOCOL_FAILURE"))
    return "that port does not speak TLS; check the address, and that both are of one release";
  if (mentions("Socket closed") || mentions("reset by peer") || mentions("End of TCP stream"))
    return "if it requires a token, give --token-file or set RIDGELINE_TOKEN";
  return "check that `coordinator serve` runs there";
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
