#include "coordinator/service/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/passive_listener.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <map>
#include <mutex>
#include <thread>

#include "common/rpc/channel.h"
#include "common/system/file_lock.h"
#include "common/system/log.h"
#include "common/system/status.h"
#include "coordinator/service/http_server.h"
#include "coordinator/service/services.h"
#include "coordinator/service/sweep_watchers.h"

namespace ridgeline {
namespace {

// The long calls, running and waiting, leave 94 of these threads to calls that end at once.
constexpr int kMostClientCalls = 256;
constexpr LongCalls::Limits kStreamLimits{.most_running = 16, .most_waiting = 112};
constexpr LongCalls::Limits kSqlLimits{.most_running = 2, .most_waiting = 32};
// Readers keep the database's log from being emptied. Past this size, they are cut off.
constexpr uintmax_t kLargestLog = 1 << 30;

absl::StatusOr<Descriptor> LockScheduling(const std::string& database) {
  std::error_code error;
  const std::filesystem::path file = std::filesystem::weakly_canonical(database, error);
  absl::StatusOr<Descriptor> lock = TryLock((error ? database : file.string()) + ".lock");
  if (!absl::IsUnavailable(lock.status())) return lock;
  return absl::FailedPreconditionError(
      "another coordinator is running sweeps in " + database +
      "; reach it with --server HOST:PORT, wait for it to end, or choose another --db");
}

// Nothing if the server has no port.
absl::StatusOr<std::optional<ServerCertificate>> CertificateFor(
    const Server::Options& options, const std::vector<std::string>& hosts) {
  if (hosts.empty()) return std::nullopt;
  std::array<char, 256> this_host{};
  gethostname(this_host.data(), this_host.size() - 1);
  std::vector<std::string> names = hosts;
  names.emplace_back(this_host.data());
  ASSIGN_OR_RETURN(ServerCertificate certificate,
                   options.certificate ? UseGivenCertificate(options.database, *options.certificate)
                                       : UseOwnCertificate(options.database, names));
  return certificate;
}

absl::StatusOr<std::vector<std::string>> HostsOf(const Server::Options& options) {
  std::vector<std::string> hosts;
  for (const std::string& address : {options.listen, options.http}) {
    if (address.empty() || (options.scheduling.embedded && address.starts_with("unix:"))) continue;
    ASSIGN_OR_RETURN(const HostPort parsed, ParseHostPort(address));
    hosts.push_back(parsed.host);
  }
  return hosts;
}

void SetLimits(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostClientCalls));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 100);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 120'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 1000);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  // By default gRPC would let two coordinators share a port, and split the calls between them.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
}

class GrpcServer : public Server {
 public:
  GrpcServer(const Options& options, Descriptor lock, std::unique_ptr<storage::Store> store,
             std::optional<ServerCertificate> certificate, bool requires_token)
      : scheduling_lock_(std::move(lock)),
        store_(std::move(store)),
        certificate_(std::move(certificate)),
        requires_token_(requires_token),
        coordinator_(SystemClock(), *store_, options.scheduling) {}

  ~GrpcServer() override {
    loopback_.reset();
    streams_.Stop();
    sql_.Stop();
    http_.reset();
    ticker_ = {};
    queue_.Stop();
    watchers_.Stop();
    waiting_.Wake({}, absl::InfiniteDuration());
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
  }

  absl::Status Run(const Options& options) {
    const bool schedules = !options.listen.empty();
    if (schedules) {
      RETURN_IF_ERROR(coordinator_.TakeOver());
      grpc::EnableDefaultHealthCheckService(true);
      grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    }
    grpc::ServerBuilder builder;
    SetLimits(builder);
    builder.RegisterService(client_service_.get());
    if (schedules) builder.RegisterService(agent_service_.get());
    if (!schedules || Listen(options.listen, builder)) server_ = builder.BuildAndStart();
    if (!server_) {
      return absl::FailedPreconditionError(
          "cannot listen on " + options.listen +
          "; stop the program that has that port, or choose another with --listen");
    }
    if (loopback_) {
      loopback_->Start([this](LoopbackListener::Caller caller, int socket) {
        if (!entrances_.at(caller)->AcceptConnectedFd(socket).ok()) close(socket);
      });
    }
    if (schedules)
      ticker_ = std::jthread([this, on_tick = options.on_tick](std::stop_token stop) {
        while (SystemClock().Sleep(absl::Seconds(1), stop)) {
          Tick();
          on_tick();
        }
      });
    return options.http.empty() ? absl::OkStatus() : ServeHttp(options);
  }

  int port() const override { return port_; }
  int http_port() const override { return http_ ? http_->port() : 0; }
  bool requires_token() const override { return requires_token_; }
  bool HasConnectedDevice() const override { return coordinator_.HasConnectedDevice(); }

  // On a full disk, a transaction that changes nothing still succeeds, so a failure stands a while.
  std::string Trouble() const override {
    const std::scoped_lock lock(trouble_mutex_);
    return SystemClock().Monotonic() < troubled_until_ ? trouble_ : "";
  }

  std::shared_ptr<grpc::Channel> InProcessChannel() override {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(kMaxResponseBytes);
    return server_->InProcessChannel(arguments);
  }

 private:
  // Returns false if the address cannot be had.
  bool Listen(const std::string& address, grpc::ServerBuilder& builder) {
    using enum LoopbackListener::Caller;
    // A socket file is guarded by the folder that it lies in.
    if (!certificate_ || requires_token_) {
      builder.AddListeningPort(address,
                               certificate_ ? GuardedCredentials(*certificate_, parts_)
                                            : grpc::InsecureServerCredentials(),
                               &port_);
      return true;
    }
    loopback_ = LoopbackListener::Bind(*ParseHostPort(address)).value_or(nullptr);
    if (!loopback_) return false;
    port_ = loopback_->port();
    for (const LoopbackListener::Caller caller : {kOwnUser, kOtherUser, kOverTls}) {
      builder.experimental().AddPassiveListener(caller == kOverTls
                                                    ? GuardedCredentials(*certificate_, parts_)
                                                    : LoopbackCredentials(caller, parts_),
                                                entrances_[caller]);
    }
    return true;
  }

  absl::Status ServeHttp(const Options& options) {
    const auto health = [this]() -> absl::StatusOr<std::string> {
      // Anyone may ask, so the reason stays in the log.
      if (IsHealthy()) return "ok\n";
      return absl::UnavailableError("the database cannot be written; see the coordinator's log");
    };
    const auto metrics = [this]() { return metrics_.Text(coordinator_); };
    std::vector<Route> routes = options.pages ? options.pages(*this) : std::vector<Route>();
    routes.push_back({"/healthz", "text/plain", health, /*needs_token=*/false});
    routes.push_back({"/metrics", "text/plain; version=0.0.4; charset=utf-8", metrics});
    ASSIGN_OR_RETURN(http_, HttpServer::Start({*ParseHostPort(options.http),
                                               requires_token_ ? certificate_ : std::nullopt,
                                               authenticator_, routes}));
    return absl::OkStatus();
  }

  bool IsHealthy() const { return Trouble().empty(); }

  void AfterCommit(absl::Duration took, const absl::Status& outcome) {
    metrics_.NoteCommit(took, outcome);
    if (!outcome.ok()) {
      if (IsHealthy() && scheduling_lock_.valid())
        LogWarning("cannot store anything, and agents keep their results: ", outcome.message());
      const std::scoped_lock lock(trouble_mutex_);
      trouble_ = outcome.message();
      troubled_until_ = SystemClock().Monotonic() + absl::Seconds(15);
    }
    watchers_.Nudge();
    const auto agents = coordinator_.AgentsToWake();
    if (agents.ok() && !agents->empty()) waiting_.Wake(*agents, SystemClock().Monotonic());
  }

  void LimitReaders() {
    std::error_code missing;
    const uintmax_t size = std::filesystem::file_size(store_->path() + "-wal", missing);
    const uintmax_t before = std::exchange(log_bytes_, missing ? 0 : size);
    const bool has_grown = before > kLargestLog && log_bytes_ > before;
    for (LongCalls* calls : {&streams_, &sql_})
      calls->Enforce(has_grown ? absl::Seconds(2) : absl::InfiniteDuration());
  }

  void Tick() {
    LimitReaders();
    std::set<std::string> agents;
    const absl::Status status = queue_.Run([&]() -> absl::Status {
      ASSIGN_OR_RETURN(agents, coordinator_.Tick());
      return absl::OkStatus();
    });
    if (!status.ok() && IsHealthy()) LogWarning(status.message());
    waiting_.Wake(agents, SystemClock().Monotonic());
    server_->GetHealthCheckService()->SetServingStatus(IsHealthy());
  }

  Descriptor scheduling_lock_;
  std::unique_ptr<storage::Store> store_;
  std::optional<ServerCertificate> certificate_;
  bool requires_token_;  // Of the coordinator's own user too.
  Coordinator coordinator_;
  Authenticator authenticator_{SystemClock(), *store_};
  Metrics metrics_;
  WaitingRoom waiting_;
  mutable std::mutex trouble_mutex_;
  std::string trouble_;
  absl::Duration troubled_until_ = -absl::InfiniteDuration();
  uintmax_t log_bytes_ = 0;  // At the last tick.
  SweepWatchers watchers_{coordinator_, [this] { return Trouble(); }};
  LongCalls streams_{SystemClock(), kStreamLimits};
  LongCalls sql_{SystemClock(), kSqlLimits};
  CommitQueue queue_{coordinator_, [this](absl::Duration took, const absl::Status& outcome) {
                       AfterCommit(took, outcome);
                     }};
  ServiceParts parts_{coordinator_, queue_, waiting_, watchers_,
                      streams_,     sql_,   metrics_, authenticator_};
  std::unique_ptr<grpc::Service> agent_service_ = NewAgentService(parts_);
  std::unique_ptr<grpc::Service> client_service_ = NewClientService(parts_);
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
  std::map<LoopbackListener::Caller, std::unique_ptr<grpc::experimental::PassiveListener>>
      entrances_;
  std::unique_ptr<LoopbackListener> loopback_;
  std::jthread ticker_;
  std::unique_ptr<HttpServer> http_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options) {
  ASSIGN_OR_RETURN(const std::vector<std::string> hosts, HostsOf(options));
  Descriptor lock;
  if (!options.listen.empty()) {
    ASSIGN_OR_RETURN(lock, LockScheduling(options.database));
  }
  using Purpose = storage::Store::Purpose;
  ASSIGN_OR_RETURN(auto store,
                   storage::Store::Open(options.database,
                                        options.only_reads ? Purpose::kRead : Purpose::kWrite));
  ASSIGN_OR_RETURN(auto certificate, CertificateFor(options, hosts));
  const bool requires_token =
      options.certificate || options.require_token || !std::ranges::all_of(hosts, IsLoopback);
  auto server = std::make_unique<GrpcServer>(options, std::move(lock), std::move(store),
                                             std::move(certificate), requires_token);
  RETURN_IF_ERROR(server->Run(options));
  return server;
}

}  // namespace ridgeline
