#include <gmock/gmock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "common/rpc/channel.h"
#include "common/system/log.h"
#include "coordinator/security/authenticator.h"
#include "coordinator/security/x509.h"
#include "coordinator/service/server.h"
#include "ridgeline/v1/agent.grpc.pb.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "tests/support/fake_clock.h"
#include "tests/support/files.h"
#include "tests/support/fleet.h"

namespace ridgeline {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using Channel = std::shared_ptr<grpc::Channel>;
using Code = absl::StatusCode;

// From the protos, so that no new RPC can be forgotten.
std::vector<std::string> AllMethods() {
  std::vector<std::string> paths = {
      "/grpc.health.v1.Health/Check", "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
      "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"};
  for (const auto* file :
       {v1::RegisterRequest::descriptor()->file(), v1::GetStatusRequest::descriptor()->file()}) {
    const auto* service = file->service(0);
    for (int i = 0; i < service->method_count(); ++i)
      paths.push_back(absl::StrCat("/", service->full_name(), "/", service->method(i)->name()));
  }
  return paths;
}

// Sends an empty request. What follows the first answer of a stream is dropped.
Code Try(const Channel& channel, const std::string& path) {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
  grpc::Slice empty;
  const grpc::ByteBuffer request(&empty, 1);
  grpc::ByteBuffer response;
  grpc::Status status;
  grpc::CompletionQueue queue;
  const auto call = grpc::GenericStub(channel).PrepareUnaryCall(&context, path, request, &queue);
  call->StartCall();
  call->Finish(&response, &status, &status);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return FromGrpc(status).code();
}

class SecurityTest : public ::testing::Test {
 protected:
  SecurityTest() {
    SetLogThreshold(Severity::kError);
    SilenceGrpc();
  }

  void Serve(std::optional<GivenCertificate> given = {}) {
    server_.reset();
    auto server = Server::Start({.database = database_,
                                 .listen = "127.0.0.1:0",
                                 .require_token = true,
                                 .certificate = std::move(given)});
    ASSERT_TRUE(server.ok()) << server.status();
    server_ = *std::move(server);
  }

  std::string Address(const std::string& host = "127.0.0.1") const {
    return absl::StrCat(host, ":", server_->port());
  }
  Channel With(const std::optional<AccessToken>& token) const {
    return *OpenChannel(Address(), token);
  }

  AccessToken NewToken(const std::string& role, const std::string& agent = "") {
    storage::TokenRecord record{.role = role, .agent = agent, .created_at = "now"};
    return *ParseToken(
        TokenText(*store_->Write([&](storage::Database& db) -> absl::StatusOr<AccessToken> {
          return IssueToken(db, record, *TrustOf(database_));
        })));
  }

  void RevokeAll() {
    ASSERT_TRUE(store_
                    ->Write([](storage::Database& db) {
                      for (const storage::TokenRecord& token : storage::AllTokens(db))
                        storage::RevokeToken(db, token.id, "now");
                      return absl::OkStatus();
                    })
                    .ok());
  }

  static void ExpectEverywhere(const Channel& channel, Code code) {
    for (const std::string& method : AllMethods()) EXPECT_EQ(Try(channel, method), code) << method;
  }

  TempFolder folder_;
  std::string database_ = folder_.path() / "results.db";
  std::unique_ptr<storage::Store> store_ = *storage::Store::Open(database_);
  std::unique_ptr<Server> server_;
};

TEST_F(SecurityTest, RefusesEveryCallWithNoTokenOrAnUnknownOne) {
  Serve();
  const std::string authority = ReadBytes(database_ + ".tls/authority.pem");
  ExpectEverywhere(
      grpc::CreateChannel(Address(), grpc::SslCredentials({.pem_root_certs = authority})),
      Code::kUnauthenticated);
  AccessToken forged = NewToken("submit");
  forged.secret = RandomId();
  ExpectEverywhere(With(forged), Code::kUnauthenticated);
}

TEST_F(SecurityTest, RefusesEveryCallInPlainTextOrUnderAnotherAuthority) {
  Serve();
  ExpectEverywhere(With(std::nullopt), Code::kUnavailable);
  AccessToken token = NewToken("submit");
  token.authority = TrustOf(folder_.path() / "other.db")->authority;
  ExpectEverywhere(With(token), Code::kUnavailable);
  v1::ClientService::Stub stub(With(token));
  const absl::Status status = Call(stub, &v1::ClientService::Stub::ListAgents, {}).status();
  EXPECT_THAT(RemedyForSilence(status), HasSubstr("does not vouch")) << status;
}

TEST_F(SecurityTest, TellsACallerOfAnotherProtocolWhatToUpgrade) {
  server_ = *Server::Start({.database = database_, .listen = "127.0.0.1:0"});
  const auto refusals = [&](const std::string& user_agent) {
    grpc::ChannelArguments arguments;
    if (!user_agent.empty()) arguments.SetUserAgentPrefix(user_agent);
    const Channel channel =
        grpc::CreateCustomChannel(Address(), grpc::InsecureChannelCredentials(), arguments);
    v1::ClientService::Stub client(channel);
    v1::AgentService::Stub agent(channel);
    return std::pair(Call(client, &v1::ClientService::Stub::ListAgents, {}).status(),
                     Call(agent, &v1::AgentService::Stub::ReportResult, {}).status());
  };
  const auto [client, agent] = refusals("");
  EXPECT_THAT(client.message(), HasSubstr("upgrade the client"));
  EXPECT_THAT(agent.message(), HasSubstr("upgrade the agent"));
  EXPECT_EQ(agent.code(), Code::kUnimplemented) << "on which an agent keeps its spool";
  EXPECT_THAT(refusals("ridgeline-protocol/999").first.message(),
              HasSubstr("upgrade the coordinator"));
  EXPECT_TRUE(refusals("grpcurl/1.9").first.ok());
}

TEST_F(SecurityTest, LetsEachRoleMakeItsOwnCallsUntilItIsRevoked) {
  Serve();
  const std::set<std::string> reading = {"WatchSweep",    "GetStatus",   "ListAgents",
                                         "QueryResults",  "GetResult",   "RunSql",
                                         "ExportResults", "ReadSnapshot"};
  for (const std::string role : {"agent", "submit", "read"}) {
    const Channel channel = With(NewToken(role));
    for (const std::string& method : AllMethods()) {
      const bool for_agents = method.find("AgentService") != std::string::npos;
      const bool allowed =
          method.starts_with("/grpc.") || method.ends_with("/GetProtocol") ||
          (for_agents
               ? role == "agent"
               : role == "submit" ||
                     (role == "read" && reading.contains(method.substr(method.rfind('/') + 1))));
      const Code code = Try(channel, method);
      EXPECT_EQ(code == Code::kPermissionDenied, !allowed) << role << " " << method;
      EXPECT_THAT(code, Not(::testing::AnyOf(Code::kUnauthenticated, Code::kUnavailable)))
          << method;
    }
    RevokeAll();
    ExpectEverywhere(channel, Code::kUnauthenticated);
  }
}

TEST_F(SecurityTest, HoldsATiedTokenToItsName) {
  Serve();
  const Channel channel = With(NewToken("agent", "a"));
  for (const std::string& method : AllMethods()) {
    if (method.find("AgentService") == std::string::npos) continue;
    EXPECT_EQ(Try(channel, method), Code::kPermissionDenied) << method;
  }
  v1::AgentService::Stub stub(channel);
  EXPECT_TRUE(absl::IsPermissionDenied(
      Call(stub, &v1::AgentService::Stub::Register, Registration("b")).status()));
  EXPECT_TRUE(Call(stub, &v1::AgentService::Stub::Register, Registration("a")).ok());
}

TEST_F(SecurityTest, EndsAWatchWhenItsTokenIsRevoked) {
  Serve();
  v1::ClientService::Stub stub(With(NewToken("submit")));
  v1::SubmitSweepRequest submit;
  submit.set_file_name("s.yaml");
  submit.set_file_text(
      "models: gpt2\nsequence_lengths: 8\nbatch_sizes: 1\ndevices: {wait_seconds: 600}");
  ASSERT_TRUE(Call(stub, &v1::ClientService::Stub::SubmitSweep, submit).ok());
  grpc::ClientContext context;
  v1::WatchSweepRequest request;
  request.set_sweep("s");
  const auto watch = stub.WatchSweep(&context, request);
  for (v1::WatchSweepResponse response; watch->Read(&response);) RevokeAll();
  EXPECT_EQ(FromGrpc(watch->Finish()).code(), Code::kUnauthenticated);

  submit.set_file_text(std::string(kMaxRequestBytes, '#'));
  v1::ClientService::Stub again(With(NewToken("submit")));
  EXPECT_TRUE(absl::IsResourceExhausted(
      Call(again, &v1::ClientService::Stub::SubmitSweep, submit).status()));
}

TEST_F(SecurityTest, StoresNoImportWhoseTokenIsRevokedOnTheWay) {
  Serve();
  v1::ClientService::Stub stub(With(NewToken("submit")));
  grpc::ClientContext context;
  v1::ImportResultsResponse response;
  const auto import = stub.ImportResults(&context, &response);
  v1::ImportResultsRequest request;
  request.add_records()->mutable_start()->add_columns("status");
  request.add_records()->mutable_end();
  ASSERT_TRUE(import->Write(request) && Call(stub, &v1::ClientService::Stub::ListAgents, {}).ok());
  RevokeAll();
  import->WritesDone();
  EXPECT_EQ(FromGrpc(import->Finish()).code(), Code::kUnauthenticated);
}

TEST_F(SecurityTest, UsesAGivenCertificateOnlyUnderItsOwnNames) {
  const x509::Identity authority = x509::NewAuthority();
  const x509::Identity server = x509::NewServer(authority, {"localhost"});
  const GivenCertificate given{folder_.Write("chain.pem", x509::Pem(server.certificate)),
                               folder_.Write("key.pem", x509::Pem(server.key)),
                               folder_.Write("root.pem", x509::Pem(authority.certificate))};
  Serve(given);
  const AccessToken token = NewToken("read");
  const std::string method = "/ridgeline.v1.ClientService/ListAgents";
  EXPECT_EQ(Try(*OpenChannel(Address("localhost"), token), method), Code::kOk);
  EXPECT_EQ(Try(With(token), method), Code::kUnavailable);

  folder_.Write("root.pem", x509::Pem(x509::NewAuthority().certificate));
  EXPECT_THAT(UseGivenCertificate(database_, given).status().message(),
              HasSubstr("does not vouch"));
  folder_.Write("key.pem", x509::Pem(authority.key));
  EXPECT_THAT(UseGivenCertificate(database_, given).status().message(),
              HasSubstr("is not the key"));
}

TEST_F(SecurityTest, KeepsTokensAcrossARestartAndStoresNoSecret) {
  const AccessToken token = NewToken("read");
  Serve();
  Serve();
  EXPECT_EQ(Try(With(token), "/ridgeline.v1.ClientService/ListAgents"), Code::kOk);
  EXPECT_EQ(Try(With(token), "/grpc.health.v1.Health/Check"), Code::kOk);
  EXPECT_THAT(ReadBytes(database_) + ReadBytes(database_ + "-wal"), Not(HasSubstr(token.secret)));
}

TEST_F(SecurityTest, LimitsATokensCalls) {
  FakeClock clock;
  Authenticator authenticator(clock, *store_);
  const std::string header = AuthorizationOf(NewToken("agent", "a"));
  const auto admitted = [&] {
    int calls = 0;
    while (calls < 5000 && authenticator.Admit(header, Access::kWork).ok()) ++calls;
    return calls;
  };
  EXPECT_EQ(admitted(), 1000);
  clock.Advance(absl::Seconds(1));
  EXPECT_EQ(admitted(), 500);
}

TEST_F(SecurityTest, ReadsAWrappedTokenAndNeverRepeatsABrokenOne) {
  const AccessToken token = NewToken("read");
  std::string text = TokenText(token);
  const absl::Status cut = ParseToken(text.substr(0, text.size() - 8)).status();
  EXPECT_THAT(cut.message(),
              ::testing::AllOf(HasSubstr("not a whole token"), Not(HasSubstr(token.secret))));
  EXPECT_THAT(LoadToken(text).status().message(), Not(HasSubstr(token.secret)));
  EXPECT_EQ(ParseToken("\xEF\xBB\xBF" + text.insert(80, "\r\n  ") + "\n")->authority,
            token.authority);
  EXPECT_THAT(OpenChannel("bench.example:7411", std::nullopt).status().message(),
              HasSubstr("needs a token"));
}

}  // namespace
}  // namespace ridgeline
