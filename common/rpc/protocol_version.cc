#include "common/rpc/protocol_version.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "common/system/version.h"
#include "measure/work.h"

namespace ridgeline {
namespace {

constexpr std::string_view kUserAgentMark = "ridgeline-protocol/";

}  // namespace

absl::Status CheckProtocol(std::string_view peer, int version, std::string_view self) {
  if (version == kProtocolVersion) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("the ", peer, " speaks protocol version ", version,
                                               " and this ", self, ", Ridgeline ", Version(),
                                               ", speaks ", kProtocolVersion, "; upgrade the ",
                                               version < kProtocolVersion ? peer : self));
}

std::string OwnUserAgent() { return absl::StrCat(kUserAgentMark, kProtocolVersion); }

std::optional<int> ProtocolOfUserAgent(std::string_view user_agent) {
  if (user_agent.starts_with("grpc-c++/")) return 1;
  int version = 0;
  const bool is_given = absl::ConsumePrefix(&user_agent, kUserAgentMark) &&
                        absl::SimpleAtoi(user_agent.substr(0, user_agent.find(' ')), &version);
  return is_given ? std::optional(version) : std::nullopt;
}

}  // namespace ridgeline
