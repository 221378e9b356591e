#include <grpcpp/security/auth_metadata_processor.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_context.h>

#include "common/rpc/channel.h"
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

// It runs before a call's message is read, so a stranger's is never parsed.
class Guard : public grpc::AuthMetadataProcessor {
 public:
  explicit Guard(const ServiceParts& parts) : parts_(parts) {}

  // Reading the database waits for no writer.
  bool IsBlocking() const override { return false; }

  grpc::Status Process(const InputMetadata& headers, grpc::AuthContext*, OutputMetadata*,
                       OutputMetadata*) override {
    const absl::Status admitted = parts_.authenticator->Admit(Header(headers, "authorization"),
                                                              AccessFor(Header(headers, ":path")));
    return ToGrpc(Noted(parts_.metrics, admitted));
  }

 private:
  ServiceParts parts_;
};

}  // namespace

absl::Status ServiceParts::Confirm(const grpc::ServerContextBase& call) const {
  // The guard lets no call in without a token, so such a call is the dashboard's, from within.
  if (authenticator == nullptr || call.client_metadata().count("authorization") == 0)
    return absl::OkStatus();
  return Noted(metrics, authenticator->Confirm(Header(call.client_metadata(), "authorization")));
}

absl::Status ServiceParts::CheckName(const grpc::ServerContextBase& call,
                                     const std::string& agent) const {
  if (authenticator == nullptr) return absl::OkStatus();
  return Noted(metrics,
               authenticator->CheckName(Header(call.client_metadata(), "authorization"), agent));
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
  credentials->SetAuthMetadataProcessor(std::make_shared<Guard>(parts));
  return credentials;
}

}  // namespace ridgeline
