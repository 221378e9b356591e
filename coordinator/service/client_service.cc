#include "common/channel.h"
#include "common/status.h"
#include "coordinator/service/services.h"
#include "coordinator/service/streams.h"
#include "coordinator/sweep/sweep_file.h"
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

class ClientService : public v1::ClientService::Service {
 public:
  explicit ClientService(const ServiceParts& parts)
      : parts_(parts), coordinator_(parts.coordinator) {}

  grpc::Status SubmitSweep(ServerContext* context, const v1::SubmitSweepRequest* request,
                           v1::SubmitSweepResponse* response) override {
    const absl::StatusOr<v1::Plan> plan = ParseSweep(request->file_text(), request->file_name());
    if (!plan.ok()) return Answer(plan.status());
    return Change(
        *context, [&] { return coordinator_.Submit(*request, *plan); }, response->mutable_status());
  }

  grpc::Status WatchSweep(ServerContext* context, const v1::WatchSweepRequest* request,
                          grpc::ServerWriter<v1::WatchSweepResponse>* writer) override {
    return Answer(Watch(*context, request->sweep(), *writer));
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

  grpc::Status BackupDatabase(ServerContext*, const v1::BackupDatabaseRequest*,
                              grpc::ServerWriter<v1::BackupDatabaseResponse>* writer) override {
    return Answer(StreamBackup(coordinator_.store(), *writer));
  }

  grpc::Status ListAgents(ServerContext*, const v1::ListAgentsRequest*,
                          v1::ListAgentsResponse* response) override {
    return Answer(coordinator_.Agents(), response);
  }

  grpc::Status QueryResults(ServerContext*, const v1::QueryResultsRequest* request,
                            grpc::ServerWriter<v1::QueryResultsResponse>* writer) override {
    return Answer(StreamResults(coordinator_.store(), *request, *writer));
  }

  grpc::Status RunSql(ServerContext* context, const v1::RunSqlRequest* request,
                      grpc::ServerWriter<v1::RunSqlResponse>* writer) override {
    return Answer(StreamSql(coordinator_.store(), *context, *request, *writer));
  }

  grpc::Status ExportResults(ServerContext*, const v1::ExportResultsRequest* request,
                             grpc::ServerWriter<v1::ExportResultsResponse>* writer) override {
    return Answer(StreamExport(coordinator_.store(), request->filter(), *writer));
  }

  grpc::Status ImportResults(ServerContext* context,
                             grpc::ServerReader<v1::ImportResultsRequest>* reader,
                             v1::ImportResultsResponse* response) override {
    return Answer(ReceiveImport(parts_, *context, *reader), response);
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

  // Returns after a second, or sooner if the sweep ends.
  absl::Status AwaitNews(int64_t id) {
    const absl::Duration until = SystemClock().Monotonic() + absl::Seconds(1);
    while (SystemClock().Monotonic() < until) {
      ASSIGN_OR_RETURN(const bool ended,
                       coordinator_.store().Read([&](Database& db) -> absl::StatusOr<bool> {
                         const auto sweep = storage::FindSweep(db, id);
                         return !sweep || !sweep->finished_at.empty();
                       }));
      if (ended) break;
      if (!parts_.queue.AwaitCommit(absl::Milliseconds(250))) return StoppingError();
    }
    return absl::OkStatus();
  }

  absl::Status Watch(const ServerContext& context, std::string sweep,
                     grpc::ServerWriter<v1::WatchSweepResponse>& writer) {
    while (true) {
      RETURN_IF_ERROR(parts_.Confirm(context));
      v1::WatchSweepResponse response;
      ASSIGN_OR_RETURN(*response.mutable_status(), coordinator_.Status(sweep));
      if (!writer.Write(response) || response.status().has_finished_at()) return absl::OkStatus();
      // A newer sweep may take the name meanwhile.
      sweep = std::to_string(response.status().sweep_id());
      RETURN_IF_ERROR(AwaitNews(response.status().sweep_id()));
    }
  }

  ServiceParts parts_;
  Coordinator& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewClientService(const ServiceParts& parts) {
  return std::make_unique<ClientService>(parts);
}

}  // namespace ridgeline
