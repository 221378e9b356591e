#include "common/rpc/channel.h"
#include "common/system/status.h"
#include "coordinator/service/services.h"
#include "coordinator/service/sql_process.h"
#include "coordinator/service/streams.h"
#include "coordinator/service/sweep_watchers.h"
#include "measure/protocol.h"
#include "ridgeline/v1/client.grpc.pb.h"
#include "storage/results.h"

namespace ridgeline {
namespace {

using grpc::ServerContext;
using storage::Database;

// A person's command waits out UNAVAILABLE as a restart, so a full disk must read otherwise.
grpc::Status Answer(const absl::Status& status) {
  const bool is_fault = absl::IsUnavailable(status) && status != StoppingError();
  return ToGrpc(is_fault ? absl::AbortedError(status.message()) : status);
}

template <typename Message>
grpc::Status Answer(absl::StatusOr<Message> outcome, Message* into) {
  if (!outcome.ok()) return Answer(outcome.status());
  *into = *std::move(outcome);
  return grpc::Status::OK;
}

grpc::Status InTurn(LongCalls& calls, ServerContext& context,
                    const std::function<absl::Status(const LongCall&)>& work) {
  return Answer(
      calls.Run([&] { context.TryCancel(); },
                [&](const LongCalls::Exchange& exchange) { return work({context, exchange}); }));
}

class ClientService
    : public v1::ClientService::WithCallbackMethod_WatchSweep<v1::ClientService::Service> {
 public:
  explicit ClientService(const ServiceParts& parts)
      : parts_(parts), coordinator_(parts.coordinator) {}

  grpc::Status GetProtocol(ServerContext*, const v1::GetProtocolRequest*,
                           v1::GetProtocolResponse* response) override {
    response->set_version(kProtocolVersion);
    return grpc::Status::OK;
  }

  grpc::Status StorePrompts(ServerContext* context, const v1::StorePromptsRequest* request,
                            v1::StorePromptsResponse*) override {
    return Answer(parts_.RunAs(*context, [&] { return coordinator_.StorePrompts(*request); }));
  }

  grpc::Status SubmitSweep(ServerContext* context, const v1::SubmitSweepRequest* request,
                           v1::SubmitSweepResponse* response) override {
    const absl::StatusOr<v1::Plan> plan = coordinator_.PlanOf(*request);
    if (!plan.ok()) return Answer(plan.status());
    return Change(
        *context, [&] { return coordinator_.Submit(*request, *plan); }, response->mutable_status());
  }

  using WithCallbackMethod_WatchSweep::WatchSweep;
  SweepWatchers::Reactor* WatchSweep(grpc::CallbackServerContext* context,
                                     const v1::WatchSweepRequest* request) override {
    return parts_.watchers.Watch(request->sweep(),
                                 [this, context] { return parts_.Confirm(*context); });
  }

  grpc::Status GetStatus(ServerContext*, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override {
    if (!request->sweep().empty())
      return Answer(coordinator_.Status(request->sweep()), response->add_sweeps());
    const auto all = coordinator_.Statuses(Coordinator::Which::kAll);
    if (all.ok()) response->mutable_sweeps()->Assign(all->begin(), all->end());
    return Answer(all.status());
  }

  grpc::Status CancelSweep(ServerContext* context, const v1::CancelSweepRequest* request,
                           v1::CancelSweepResponse* response) override {
    return Change(
        *context, [&] { return coordinator_.Cancel(*request); }, response->mutable_status());
  }

  grpc::Status ResumeSweep(ServerContext* context, const v1::ResumeSweepRequest* request,
                           v1::ResumeSweepResponse* response) override {
    return Change(
        *context, [&] { return coordinator_.Resume(*request); }, response->mutable_status());
  }

  grpc::Status DeleteSweep(ServerContext* context, const v1::DeleteSweepRequest* request,
                           v1::DeleteSweepResponse*) override {
    return Answer(parts_.RunAs(*context, [&] { return coordinator_.Delete(*request); }));
  }

  grpc::Status BackupDatabase(ServerContext* context, const v1::BackupDatabaseRequest*,
                              grpc::ServerWriter<v1::BackupDatabaseResponse>* writer) override {
    return InTurn(parts_.streams, *context, [&](const LongCall& call) {
      return StreamBackup(coordinator_.store(), call, *writer);
    });
  }

  grpc::Status ListAgents(ServerContext*, const v1::ListAgentsRequest* request,
                          v1::ListAgentsResponse* response) override {
    return Answer(coordinator_.Agents(*request), response);
  }

  grpc::Status QueryResults(ServerContext* context, const v1::QueryResultsRequest* request,
                            grpc::ServerWriter<v1::QueryResultsResponse>* writer) override {
    return InTurn(parts_.streams, *context, [&](const LongCall& call) {
      return StreamResults(coordinator_.store(), call, *request, *writer);
    });
  }

  grpc::Status ReadSnapshot(ServerContext* context, SnapshotStream* stream) override {
    return InTurn(parts_.streams, *context,
                  [&](const LongCall& call) { return StreamSnapshot(parts_, call, *stream); });
  }

  grpc::Status RunSql(ServerContext* context, const v1::RunSqlRequest* request,
                      grpc::ServerWriter<v1::RunSqlResponse>* writer) override {
    return InTurn(parts_.sql, *context, [&](const LongCall& call) {
      return RunSqlInChild(
          coordinator_.store().path(), *request,
          [&](const v1::RunSqlResponse& rows) { return call.Write(*writer, rows); },
          [&] { return context->IsCancelled(); });
    });
  }

  grpc::Status ExportResults(ServerContext* context, const v1::ExportResultsRequest* request,
                             grpc::ServerWriter<v1::ExportResultsResponse>* writer) override {
    return InTurn(parts_.streams, *context, [&](const LongCall& call) {
      return StreamExport(coordinator_.store(), call, request->filter(), *writer);
    });
  }

  grpc::Status ImportResults(ServerContext* context,
                             grpc::ServerReader<v1::ImportResultsRequest>* reader,
                             v1::ImportResultsResponse* response) override {
    return InTurn(parts_.streams, *context, [&](const LongCall& call) -> absl::Status {
      ASSIGN_OR_RETURN(*response, ReceiveImport(parts_, call, *reader));
      return absl::OkStatus();
    });
  }

  grpc::Status GetResult(ServerContext*, const v1::GetResultRequest* request,
                         v1::GetResultResponse* response) override {
    return Answer(
        coordinator_.store().Read([&](Database& db) { return storage::GetResult(db, *request); }),
        response);
  }

 private:
  template <typename Call>
  grpc::Status Change(const ServerContext& context, const Call& call, v1::SweepStatus* status) {
    return Answer(parts_.RunAs(context, [&]() -> absl::Status {
      ASSIGN_OR_RETURN(*status, call());
      return absl::OkStatus();
    }));
  }

  ServiceParts parts_;
  Coordinator& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewClientService(const ServiceParts& parts) {
  return std::make_unique<ClientService>(parts);
}

}  // namespace ridgeline
