#include <gmock/gmock.h>

#include <thread>

#include "common/rpc/channel.h"
#include "common/system/log.h"
#include "coordinator/service/server.h"
#include "ridgeline/v1/agent.grpc.pb.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "tests/support/files.h"
#include "tests/support/fleet.h"

namespace ridgeline {
namespace {

using Agents = v1::AgentService::Stub;
using Clients = v1::ClientService::Stub;

void WorkOneLease(Agents& stub, const std::string& name) {
  auto request = RequestFrom<v1::AcquireLeaseRequest>(Registration(name).agent());
  request.set_wait_seconds(10);
  const auto response = Call(stub, &Agents::AcquireLease, request);
  ASSERT_TRUE(response.ok()) << response.status();
  for (int i = 0; i < CasesOf(response->lease()); ++i) {
    EXPECT_TRUE(Call(stub, &Agents::ReportResult, ReportFor(response->lease(), i, "key", 1)).ok());
  }
}

TEST(ServiceTest, WakesWaitingAgentsAndStoresTheirResultsTogether) {
  SetLogThreshold(Severity::kError);
  const TempFolder folder;
  const auto server =
      *Server::Start({.database = folder.path() / "results.db", .listen = "127.0.0.1:0"});
  const auto channel = *OpenChannel("127.0.0.1:" + std::to_string(server->port()), std::nullopt);
  Agents agents(channel);
  Clients client(channel);
  std::vector<std::jthread> workers;
  for (char name = 'a'; name < 'a' + 16; ++name) {
    ASSERT_TRUE(Call(agents, &Agents::Register, Registration({name})).ok());
    workers.emplace_back([&, name] { WorkOneLease(agents, {name}); });
  }
  v1::SubmitSweepRequest submit;
  submit.set_file_name("s.yaml");
  submit.set_file_text("models: gpt2\nsequence_lengths: 8\nbatch_sizes: [1, 2, 3]");
  ASSERT_TRUE(Call(client, &Clients::SubmitSweep, submit).ok());
  EXPECT_TRUE(Call(client, &Clients::ListAgents, {}).ok());
  EXPECT_TRUE(Call(client, &Clients::GetStatus, {}).ok());
  workers.clear();
  EXPECT_EQ(Call(client, &Clients::GetStatus, {})->sweeps(0).finished().at("ok"), 48);
}

TEST(ServiceTest, HundredsOfWatchersLeaveRoomForCancel) {
  SetLogThreshold(Severity::kError);
  const TempFolder folder;
  const auto server =
      *Server::Start({.database = folder.path() / "results.db", .listen = "127.0.0.1:0"});
  const auto connect = [&] {
    return *OpenChannel("127.0.0.1:" + std::to_string(server->port()), std::nullopt);
  };
  Clients client(connect());
  v1::SubmitSweepRequest submit;
  submit.set_file_name("s.yaml");
  submit.set_file_text("models: gpt2\nsequence_lengths: 8\nbatch_sizes: 1");
  ASSERT_TRUE(Call(client, &Clients::SubmitSweep, submit).ok());

  v1::WatchSweepRequest watch;
  watch.set_sweep("s");
  std::vector<grpc::ClientContext> contexts(300);
  std::vector<std::unique_ptr<grpc::ClientReader<v1::WatchSweepResponse>>> watchers;
  watchers.reserve(contexts.size());
  for (grpc::ClientContext& context : contexts)
    watchers.push_back(Clients(connect()).WatchSweep(&context, watch));
  v1::WatchSweepResponse latest;
  for (const auto& watcher : watchers) ASSERT_TRUE(watcher->Read(&latest));

  v1::CancelSweepRequest cancel;
  cancel.set_sweep("s");
  EXPECT_TRUE(Call(client, &Clients::GetStatus, {}).ok());
  ASSERT_TRUE(Call(client, &Clients::CancelSweep, cancel).ok());
  for (const auto& watcher : watchers) {
    std::string state;
    while (watcher->Read(&latest)) state = latest.status().state();
    EXPECT_EQ(state, "cancelled");
    EXPECT_TRUE(watcher->Finish().ok());
  }
}

}  // namespace
}  // namespace ridgeline
