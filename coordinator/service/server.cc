#include "coordinator/service/server.h"

#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <filesystem>
#include <thread>

#include "common/channel.h"
#include "common/file_lock.h"
#include "common/log.h"
#include "common/status.h"
#include "coordinator/service/services.h"

namespace ridgeline {
namespace {

absl::StatusOr<Descriptor> LockScheduling(const std::string& database) {
  std::error_code ignored;
  absl::StatusOr<Descriptor> lock =
      TryLock(std::filesystem::canonical(database, ignored).string() + ".lock");
  if (!absl::IsUnavailable(lock.status())) return lock;
  return absl::FailedPreconditionError(
      "another coordinator is running sweeps in " + database +
      "; reach it with --server HOST:PORT, wait for it to end, or choose another --db");
}

class GrpcServer : public Server {
 public:
  GrpcServer(std::unique_ptr<storage::Store> store, bool embedded)
      : store_(std::move(store)), coordinator_(SystemClock(), *store_, {.embedded = embedded}) {}

  ~GrpcServer() override {
    coordinator_.changes.Close();
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
  }

  absl::Status Run(const Options& options) {
    grpc::ServerBuilder builder;
    builder.RegisterService(client_service_.get());
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    const bool schedules = !options.listen.empty();
    if (schedules) {
      ASSIGN_OR_RETURN(scheduling_lock_, LockScheduling(options.database));
      RETURN_IF_ERROR(coordinator_.sweeps.CancelAbandonedSweeps());
      builder.RegisterService(agent_service_.get());
      // By default gRPC would let two coordinators share a port, and split the calls between them.
      builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
      builder.AddListeningPort(options.listen, grpc::InsecureServerCredentials(), &port_);
    }
    server_ = builder.BuildAndStart();
    if (!server_) {
      return absl::FailedPreconditionError(
          "cannot listen on " + options.listen +
          "; stop the program that has that port, or choose another with --listen");
    }
    if (schedules) ticker_ = std::jthread([this](std::stop_token stop) { Tick(stop); });
    return absl::OkStatus();
  }

  int port() const override { return port_; }

  std::shared_ptr<grpc::Channel> InProcessChannel() override {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
    return server_->InProcessChannel(arguments);
  }

  bool HasConnectedDevice() const override {
    return !coordinator_.fleet.ConnectedDevices().empty();
  }

 private:
  void Tick(std::stop_token stop) {
    while (SystemClock().Sleep(absl::Seconds(1), stop)) {
      absl::Status status = coordinator_.leases.ExpireLeases();
      status.Update(coordinator_.sweeps.StartWaitingSweeps());
      if (!status.ok()) LogWarning(status.message());
    }
  }

  Descriptor scheduling_lock_;
  std::unique_ptr<storage::Store> store_;
  Coordinator coordinator_;
  std::unique_ptr<grpc::Service> agent_service_ = NewAgentService(coordinator_);
  std::unique_ptr<grpc::Service> client_service_ = NewClientService(coordinator_);
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  std::jthread ticker_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options) {
  ASSIGN_OR_RETURN(std::unique_ptr<storage::Store> store, storage::Store::Open(options.database));
  auto server = std::make_unique<GrpcServer>(std::move(store), options.embedded);
  RETURN_IF_ERROR(server->Run(options));
  return server;
}

}  // namespace ridgeline
