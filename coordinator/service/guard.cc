#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include "common/rpc/channel.h"
#include "common/rpc/protocol_version.h"
#include "coordinator/service/services.h"

namespace ridgeline {
namespace {

// Empty unless there is exactly one.
std::string_view Header(const std::multimap<grpc::string_ref, grpc::string_ref>& headers,
                        const char* name) {
  if (headers.count(name) != 1) return "";
  const grpc::string_ref value = headers.find(name)->second;
  return {value.data(), value.size()};
}

absl::Status Noted(Metrics& metrics, absl::Status check) {
  if (!check.ok()) metrics.NoteRefusal(check);
  return check;
}

absl::Status CheckCallersVersion(std::string_view user_agent, Access access) {
  const std::optional<int> version = ProtocolOfUserAgent(user_agent);
  if (!version) return absl::OkStatus();
  // Under any other code, an agent would drop the result that it is reporting.
  if (access == Access::kWork) return CheckProtocol("agent", *version, "coordinator");
  const absl::Status same = CheckProtocol("client", *version, "coordinator");
  return same.ok() ? same : absl::FailedPreconditionError(same.message());
}

// It runs before a call's message is read, so a stranger's is never parsed.
class Guard : public grpc::AuthMetadataProcessor {
 public:
  Guard(const ServiceParts& parts, bool wants_token) : parts_(parts), wants_token_(wants_token) {}

  // Reading the database waits for no writer.
  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext*, OutputMetadata*,
                       OutputMetadata*) override {
    const Access access = AccessFor(Header(headers, ":path"));
    absl::Status admitted;
    if (wants_token_ || headers.contains("authorization"))
      admitted = parts_.authenticator.Admit(Header(headers, "authorization"), access);
    if (admitted.ok() && access != Access::kAny)
      admitted = CheckCallersVersion(Header(headers, "user-agent"), access);
    return ToGrpc(Noted(parts_.metrics, admitted));
  }

 private:
  ServiceParts parts_;
  bool wants_token_;
};

// Whoever got past the guard with none is the coordinator's own user.
bool HasToken(const grpc::ServerContextBase& call) {
  return call.client_metadata().contains("authorization");
}

}  // namespace

absl::Status ServiceParts::Confirm(const grpc::ServerContextBase& call) const {
  if (!HasToken(call)) return absl::OkStatus();
  return Noted(metrics, authenticator.Confirm(Header(call.client_metadata(), "authorization")));
}

absl::Status ServiceParts::CheckName(const grpc::ServerContextBase& call,
                                     const std::string& agent) const {
  if (!HasToken(call)) return absl::OkStatus();
  return Noted(metrics,
               authenticator.CheckName(Header(call.client_metadata(), "authorization"), agent));
}

absl::Status ServiceParts::RunAs(const grpc::ServerContextBase& call,
                                 CommitQueue::Work work) const {
  const absl::Status confirmed = Confirm(call);
  return confirmed.ok() ? queue.Run(std::move(work)) : confirmed;
}

std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(const ServerCertificate& certificate,
                                                            const ServiceParts& parts) {
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({certificate.key, certificate.chain});
  std::shared_ptr<grpc::ServerCredentials> credentials = grpc::SslServerCredentials(options);
  credentials->SetAuthMetadataProcessor(std::make_shared<Guard>(parts, /*wants_token=*/true));
  return credentials;
}

std::shared_ptr<grpc::ServerCredentials> LoopbackCredentials(LoopbackListener::Caller caller,
                                                             const ServiceParts& parts) {
  auto credentials = grpc::experimental::LocalServerCredentials(LOCAL_TCP);
  credentials->SetAuthMetadataProcessor(
      std::make_shared<Guard>(parts, caller != LoopbackListener::Caller::kOwnUser));
  return credentials;
}

}  // namespace ridgeline
